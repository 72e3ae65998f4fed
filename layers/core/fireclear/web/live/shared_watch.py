"""The rows of a source that meet one condition, shared by everyone who asks for them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import filterfalse, islice
from typing import NamedTuple

from fireclear.chunks import chunks
from fireclear.conditions.nodes import Condition
from fireclear.engine.engine import Engine
from fireclear.engine.watch import RowChange
from fireclear.rows.codec import Key
from fireclear.web.live.message_batch import BATCH_CHANGES, Encoder, MessageBatch

# Up to this many changes are encoded at once, so that the stream cannot outrun the encoding.
# More is a reload, which is encoded as subscribers take it, while the stream goes on.
_AT_ONCE = 20_000


class Filter(NamedTuple):
    condition: Condition | None
    sticky: bool = False  # a row that has matched stays until it is deleted
    limit: int | None = None


# It gets the same changes in both forms.
Listener = Callable[[Sequence[RowChange], Sequence[MessageBatch]], None]


class SharedWatch:
    def __init__(self, engine: Engine, wanted: Filter) -> None:
        self.engine, self.wanted = engine, wanted
        self.watch = engine.watch(wanted.condition, sticky=wanted.sticky)
        self.users = 0
        self._listeners: dict[Encoder, set[Listener]] = {}
        self._filling = engine.fill(self.watch)
        self._shown: set[Key] = set()  # under a limit

    def fill(self) -> None:
        """Do one slice. Anyone who waits for the watch can do the next."""
        next(self._filling, None)

    def keys(self) -> list[Key]:
        if self.wanted.limit is not None:
            self._within_limit([])
            return list(self._shown)
        members, rows = self.watch.members, self.engine.rows
        return list(rows if len(members) == len(rows) else members)

    @contextmanager
    def listening(self, encoder: Encoder, listener: Listener) -> Iterator[None]:
        listeners = self._listeners.setdefault(encoder, set())
        listeners.add(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[encoder]

    def dispatch(self) -> None:
        """Hand the watch's pending changes to the listeners."""
        changes, self.watch.changes = self._within_limit(self.watch.changes), []
        slices = list(chunks(changes, BATCH_CHANGES))
        for encoder, listeners in self._listeners.items():
            batches = [MessageBatch(some, encoder) for some in slices]
            if len(changes) <= _AT_ONCE:
                for batch in batches:
                    batch.encode()
            for listener in listeners:
                listener(changes, batches)

    def _within_limit(self, changes: list[RowChange]) -> list[RowChange]:
        """A shown row stays while it matches, and any other that matches takes its place."""
        if self.wanted.limit is None:
            return changes
        shown, members, kept = self._shown, self.watch.members, []
        for change in changes:
            key, _, after = change
            if key in shown:
                kept.append(change)
                if after is None:
                    shown.remove(key)
        room = min(self.wanted.limit, len(members)) - len(shown)
        entering = list(islice(filterfalse(shown.__contains__, members), room))
        shown.update(entering)
        return kept + [(key, None, self.engine.rows[key]) for key in entering]
