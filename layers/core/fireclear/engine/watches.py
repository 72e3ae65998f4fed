"""One engine's watches, sorted into groups so that a cheap one never waits for a costly one."""

from fireclear.chunks import chunks
from fireclear.engine.change_log import ChangeLog
from fireclear.engine.engine import Engine
from fireclear.engine.index.tree import Shape
from fireclear.engine.indexed_watches import IndexedWatches
from fireclear.engine.lone_watch import LoneWatch
from fireclear.engine.watch import Watch
from fireclear.engine.watch_group import WatchGroup

_BROAD_WORK = 0.15  # for each row; an index saves nothing on a watch that needs more
_BUSY_TOGETHER = 64


class Watches:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.log = ChangeLog(engine.schema)
        self.group_of: dict[Watch, WatchGroup] = {}
        self._open: dict[frozenset[Shape], IndexedWatches] = {}  # the groups that new watches join

    def add(self, watch: Watch) -> WatchGroup:
        """The watch is filled once its group has scanned for it and has read the log so far."""
        self.engine.change_log = self.log
        start, shapes = (self.engine, self.log, self.log.newest), watch.where.shapes
        group: WatchGroup
        if shapes:
            group = self._open[shapes] = self._open.get(shapes) or IndexedWatches(*start)
            group.add(watch)
        else:
            group = LoneWatch(*start, watch)
        self.group_of[watch] = group
        return group

    def remove(self, watch: Watch) -> None:
        group = self.group_of.pop(watch)
        group.remove(watch)
        if not group.watches and self._open.get(watch.where.shapes) is group:
            del self._open[watch.where.shapes]
        if not self.group_of:
            self.engine.change_log = None

    def shed(self, group: WatchGroup) -> list[WatchGroup]:
        """Move an open group's busiest watches to new groups. Call it between two entries."""
        first = next(iter(group.watches), None)
        crowded = self._open.get(first.where.shapes) if first else None
        if crowded is not group or not crowded or not (busiest := crowded.busiest()):
            return []
        start = self.engine, self.log, group.done
        for watch in busiest:
            self.remove(watch)
        self.engine.change_log = self.log
        groups: list[WatchGroup] = [
            LoneWatch(*start, watch) for watch, work in busiest.items() if work > _BROAD_WORK
        ]
        narrow = [watch for watch, work in busiest.items() if work <= _BROAD_WORK]
        for some in chunks(narrow, _BUSY_TOGETHER):
            groups.append(IndexedWatches(*start))
            for watch in some:
                groups[-1].add(watch)
        self.group_of.update((watch, each) for each in groups for watch in each.watches)
        return groups
