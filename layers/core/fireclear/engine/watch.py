"""Which rows meet a live subscription's condition, and how they change."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

from fireclear.conditions.nodes import And, Condition, columns
from fireclear.conditions.predicate import predicate
from fireclear.engine.index.dimensions import Reading
from fireclear.engine.index.tree import Hits, Index
from fireclear.engine.timers import turns
from fireclear.rows.codec import Key, Row

FILLED_TOGETHER = 32  # watches; each of them may take every row of a slice

RowChange = tuple[Key, Row | None, Row | None]  # before and after; None while it is not a member


class Watch:
    """It reports changes once it is filled. If sticky, a row stays until it is deleted."""

    def __init__(self, condition: Condition | None, sticky: bool) -> None:
        self.condition = And(()) if condition is None else condition
        self.sticky = sticky
        self.members: set[Key] = set()
        self.changes: list[RowChange] = []
        self.filled = False
        self.alone = (self,)  # shared by the rows that are in no other watch
        self.matches = predicate(self.condition)
        self.columns = columns(self.condition)
        self.turns = tuple(turns(self.condition))


class Watches:
    def __init__(self, scan: Callable[[bool], Iterator[Reading]]) -> None:
        """`scan` reads every row, and is told whether a watch needs their ages."""
        self.index: Index[Watch] = Index()
        self.by_key: dict[Key, tuple[Watch, ...]] = {}  # a tuple is a quarter of a set's size
        self.changed_watches: set[Watch] = set()
        self.unfilled: dict[Watch, None] = {}  # in the order of their coming
        self._scan = scan
        self._filling: Iterator[None] = iter(())

    def evaluate(
        self, reading: Reading, hits: Hits[Watch], places: range, rows: Mapping[Key, Row]
    ) -> None:
        """`rows` are as they were before."""
        for place in places:
            key = reading.keys[place]
            if place not in hits and key not in self.by_key:
                continue
            row = reading.rows[place]
            before, values, now = rows.get(key), reading.values[place], reading.times[place]
            members = []
            for watch in self.by_key.get(key, ()):
                if watch.sticky or watch.matches(values, now):
                    members.append(watch)
                    if row != before:
                        self._report(watch, (key, before, row))
                else:
                    watch.members.remove(key)
                    self._report(watch, (key, before, None))
            for watch in hits.get(place, ()):
                if key not in watch.members and watch.matches(values, now):
                    members.append(watch)
                    watch.members.add(key)
                    self._report(watch, (key, None, row))
            self._keep(key, members)

    def fill(self, watch: Watch) -> Iterator[None]:
        """Whoever waits does the next slice, even of a scan that began without this watch."""
        while watch in self.unfilled:
            if next(self._filling, True):
                self._filling = self._fill_together(list(islice(self.unfilled, FILLED_TOGETHER)))
            else:
                yield

    def _fill_together(self, watches: list[Watch]) -> Iterator[None]:
        """Decoding is most of a scan's cost, so watches share one."""
        index: Index[Watch] = Index()
        for watch in watches:
            index.add(watch, watch.condition)
        for reading in self._scan(any(watch.turns for watch in watches)):
            for place, hit in index.search(reading).items():
                key, values, now = reading.keys[place], reading.values[place], reading.times[place]
                for watch in hit:
                    is_new = watch in self.unfilled and key not in watch.members
                    if is_new and watch.matches(values, now):
                        watch.members.add(key)
                        self.by_key[key] = self.by_key.get(key, ()) + watch.alone
            yield
            if self.unfilled.keys().isdisjoint(watches):
                return
        for watch in self.unfilled.keys() & watches:
            del self.unfilled[watch]
            watch.filled = True

    def delete(self, key: Key, before: Row | None) -> None:
        for watch in self.by_key.pop(key, ()):
            watch.members.remove(key)
            self._report(watch, (key, before, None))

    def remove(self, watch: Watch) -> None:
        self.changed_watches.discard(watch)
        self.unfilled.pop(watch, None)
        self.expel(watch, list(watch.members))

    def expel(self, watch: Watch, keys: Iterable[Key]) -> None:
        for key in watch.members.intersection(keys):
            watch.members.remove(key)
            others = list(self.by_key[key])
            others.remove(watch)
            self._keep(key, others)

    def _keep(self, key: Key, watches: list[Watch]) -> None:
        if watches:
            self.by_key[key] = tuple(watches) if len(watches) > 1 else watches[0].alone
        else:
            self.by_key.pop(key, None)

    def _report(self, watch: Watch, change: RowChange) -> None:
        if watch.filled:
            watch.changes.append(change)
            self.changed_watches.add(watch)
