"""An AMI Center's frames as messages. It does no I/O, and time is an argument."""

import re
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from fireclear.clock import Micros
from fireclear.errors import SourceError
from fireclear.model.schema import Schema
from fireclear.rows.codec import NULL, Codec, Key, Row, Step
from fireclear.sources.ami.rows import ABSENT, RowReader, fill_absent
from fireclear.sources.messages import Described, Down, Live, Load, Message, Notice, Steps

_SLICE = 2_000  # updates to handle before letting other work run
_MAX_DISPLACED = 100_000

# Matches NaN and Infinity, which Java writes although JSON has neither. It also matches whole
# strings, so that those words inside a string are left alone.
_NOT_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)')

_Decoded = TypeVar("_Decoded")


class _Update(Struct, Generic[_Decoded], gc=False):
    action: Any = None
    id: int | str | float | None = msgspec.field(default=None, name="objectId")
    row: _Decoded | None = None


class _Frame(Struct, Generic[_Decoded], gc=False):
    type: str | None = None
    updates: list[_Update[_Decoded]] | None = None
    connected: bool | None = None
    message: Any = None
    error: Any = None


class _ObjectTable:
    """The current rows. The Center's `objectId` may not be stable, so the primary key decides."""

    def __init__(self, codec: Codec) -> None:
        self.rows: dict[Hashable, Row] = {}  # by objectId
        self.problem: str | None = None
        # Rows whose key was taken by another objectId. Each may still get a delete, or an update
        # with a new key.
        self.displaced: OrderedDict[Hashable, Row] = OrderedDict()
        self._ids: dict[Key, Hashable] = {}
        self._steps: list[dict[Key, Row | None]] = []
        self._key = codec.key

    def apply(
        self, updates: Sequence[_Update[Any]], keys: list[Key], rows: list[Row]
    ) -> list[dict[Key, Row | None]]:
        """The changes, cut into steps wherever a key repeats, so that no transition is lost."""
        step: dict[Key, Row | None] = {}
        steps = self._steps = [step]
        id_of, by_id = self._ids.get, self.rows
        for update, key, row in zip(updates, keys, rows, strict=True):
            if update.action == "delete":
                self._delete(update.id, key)
            elif id_of(key, ()) != update.id or ABSENT in row:
                self._put(update, key, row)
            else:  # the usual case: a whole row, under the id and key that it had
                if key in step:
                    steps.append(step := {})
                by_id[update.id] = step[key] = row
                continue
            step = steps[-1]
        return steps

    def _delete(self, id: Hashable, key: Key) -> None:
        if self.displaced.pop(id, None) is not None:
            return
        if (row := self.rows.pop(id if id in self.rows else self._ids.get(key), None)) is not None:
            key = self._key(row)
            del self._ids[key]
            self._record({key: None})

    def _put(self, update: _Update[Any], key: Key, row: Row) -> None:
        id = (key,) if update.id is None else update.id
        old, displaced_row = self.rows.get(id), self.displaced.get(id)
        if ABSENT in row:
            base = old or displaced_row or self.rows.get(self._ids.get(key))
            row = fill_absent(row, None if update.action == "add" else base)
            key = self._key(row)
        if NULL in key and NULL in key.split("\t"):
            self.problem = f"a row with no primary key was left out (objectId {update.id!s:.60})"
            return
        changes: dict[Key, Row | None] = {key: row}
        if old is not None and (old_key := self._key(old)) != key:
            del self._ids[old_key]
            changes[old_key] = None
        if displaced_row is not None:
            del self.displaced[id]
            if self._key(displaced_row) == key and key in self._ids:
                self.report_repeated_key(displaced_row)
        if (previous_id := self._ids.get(key, id)) != id:
            self.displaced[previous_id] = self.rows.pop(previous_id)
            if len(self.displaced) > _MAX_DISPLACED:
                self.displaced.popitem(last=False)
        self._ids[key], self.rows[id] = id, row
        self._record(changes)

    def report_repeated_key(self, row: Row) -> None:
        key = self._key(row)[:200].replace("\t", ", ")
        self.problem = f"several rows have the key ({key}); primary_key must be unique in the table"

    def _record(self, changes: dict[Key, Row | None]) -> None:
        if self._steps[-1].keys().isdisjoint(changes):
            self._steps[-1].update(changes)
        else:
            self._steps.append(changes)


class FrameDecoder:
    def __init__(self, source: str, schema: Schema) -> None:
        self.status: Literal["loading", "live", "down"] = "loading"
        self._source, self._schema = source, schema
        self._codec, self._reader = Codec(schema), RowReader(schema)
        self._decode = msgspec.json.Decoder(_Frame[self._reader.type]).decode  # type: ignore[name-defined]
        self._table = _ObjectTable(self._codec)
        self._now: Micros = 0

    def feed(self, frames: Sequence[bytes], now: Micros) -> Iterator[Message | None]:
        """With no frames, it only moves the clock.

        During a load it yields None now and then, so that the caller can let other work run.
        """
        self._now = max(self._now, now)  # the wall clock can be set back
        updates: list[_Update[Any]] = []
        for data in frames:
            try:
                frame = self._frame(data)
            except (ValueError, RecursionError) as error:
                yield from self._changes(updates)
                # The frame may have had changes, so only a new load can be trusted.
                raise SourceError(f"the Center sent a frame that cannot be read: {error}") from None
            if frame.type == "updates" and frame.updates is not None:
                updates += frame.updates
            else:
                yield from self._changes(updates)
                updates = []
                yield from self._control(frame)
        yield from self._changes(updates)
        if self.status == "live" and not updates:
            yield Steps(self._source, [Step(self._now)], None)

    def _frame(self, data: bytes) -> _Frame[Any]:
        try:
            return self._decode(data)
        except msgspec.DecodeError:
            return self._decode(_NOT_FINITE.sub(lambda m: b'"%s"' % m[1] if m[1] else m[0], data))

    def _changes(self, updates: list[_Update[Any]]) -> Iterator[Message | None]:
        if self.status == "down":
            return
        no_row = self._reader.type()
        for start in range(0, len(updates), _SLICE):
            some = updates[start : start + _SLICE]
            keys, rows = self._reader.read([update.row or no_row for update in some])
            steps = self._table.apply(some, keys, rows)
            if self.status == "live":
                yield Steps(self._source, [self._step(changes) for changes in steps], None)
                yield from self._notice()
            else:
                yield None

    def _step(self, changes: dict[Key, Row | None]) -> Step:
        rows = [row for row in changes.values() if row is not None]
        if len(rows) == len(changes):
            return Step(self._now, rows)
        return Step(self._now, rows, [key for key, row in changes.items() if row is None])

    def _notice(self) -> Iterator[Message]:
        if problem := self._table.problem:
            self._table.problem = None
            yield Notice(self._source, problem)

    def _control(self, frame: _Frame[Any]) -> Iterator[Message]:
        """A frame of any other type may be a heartbeat, and is ignored."""
        match frame.type, self.status, frame.connected:
            case "snapshot", "loading", _:
                self.status = "live"
                if self._table.displaced:
                    self._table.report_repeated_key(next(iter(self._table.displaced.values())))
                yield Load(self._source, list(self._table.rows.values()), self._now, None, gap=True)
                yield Live(self._source)
                yield from self._notice()
            case "snapshot", "live", _:
                raise SourceError("the Center reloaded without saying so, which hides deleted rows")
            case "status", "loading" | "live", False:
                self.status, self._table = "down", _ObjectTable(self._codec)
                yield Down(self._source, "the server has lost its connection to the Center")
            case "status", "down", True:
                self.status = "loading"
                yield Described(self._source, self._schema)
            case ("updates", _, _) | ("status", _, None):
                raise SourceError(f"the Center sent an incomplete frame of type '{frame.type}'")
            case "error", _, _:
                reason = frame.message or frame.error or "it gave no reason"
                raise SourceError(f"the Center answered with an error: {reason}")
