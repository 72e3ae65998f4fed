"""Each source's journal: what was decided, made durable before anything acts on it.

A commit appends an entry and moves the head in one transaction, which succeeds only for whoever
opened the journal last. Alerts, history and the bus all follow from the entries.
"""

import zlib
from collections.abc import Iterator
from uuid import uuid4

import msgspec

from fireclear.chunks import chunks
from fireclear.clock import Micros
from fireclear.store import table
from fireclear.store.journal_entries import Entry
from fireclear.store.table import Item, ItemKey

_PART_BYTES = 100_000  # an item holds 400 KB, but a partition takes only 1,000 KB a second


class Head(msgspec.Struct, frozen=True):
    turn: int = 0  # counts commits, with or without an entry
    entry: int = 0  # the last one
    base: int = 1  # the last checkpoint, or the first entry
    done: int = 0  # entries up to here are in history and on the bus
    sequence: int = 0
    change: int = 0  # trigger changes up to here are in force
    armed: int = 0  # and up to here their entries are done
    position: str | None = None
    time: Micros = 0

    @property
    def first_needed(self) -> int:
        return min(self.base, self.done + 1)


class Fenced(Exception):
    """Someone else has opened this journal, so all that we hold in memory is void."""


def head(source: str) -> Head:
    item = table.get(_head_key(source)) or {}
    return msgspec.json.decode(item.get("body", "{}"), type=Head)


class Journal:
    def __init__(self, source: str, term: int) -> None:
        """Fence out every earlier writer, and only then read."""
        self.source, self._epoch = source, uuid4().hex
        change = "SET #term = :term, #epoch = :epoch, #turn = if_not_exists(#turn, :zero)"
        when = "attribute_not_exists(#pk) OR #term <= :term"
        values = {"term": term, "epoch": self._epoch, "zero": 0}
        self._write(table.update(_head_key(source), change, when, **values))
        self.head = head(source)

    def commit(self, new: Head, entry: Entry | None) -> None:
        """Move the head one turn. After a timeout, call it again with the same arguments.

        A repeat rewrites the same bytes, and a request that lands after a later turn is refused.
        """
        move = table.update(
            _head_key(self.source),
            "SET #body = :body, #turn = :turn",
            "#epoch = :epoch AND #turn BETWEEN :before AND :turn",
            body=msgspec.json.encode(new).decode(),
            epoch=self._epoch,
            before=new.turn - 1,
            turn=new.turn,
        )
        if entry is None:
            self._write(move)
        else:
            first, *rest = self._parts(new.entry, entry)
            for part in rest:
                table.write(table.put(part))
            self._write(move, table.put(first | {"parts": 1 + len(rest), "epoch": self._epoch}))
        self.head = new

    def entries(self) -> Iterator[tuple[int, Entry]]:
        """All that recovery needs, in order."""
        for numbers in chunks(range(self.head.first_needed, self.head.entry + 1), 500):
            firsts = table.get_many(map(self._key, numbers))
            for number in numbers:
                first = firsts[self._key(number)]
                keys = [self._key(number, n, first["epoch"]) for n in range(1, first["parts"])]
                rest = table.get_many(keys)
                packed = b"".join([first["body"], *(rest[key]["body"] for key in keys)])
                yield number, msgspec.msgpack.decode(zlib.decompress(packed), type=Entry)

    def compact(self) -> None:
        """Delete what recovery no longer needs, parts that were never committed included."""
        below = table.ordered(self.head.first_needed - 1) + "~"
        for partition in table.shards(f"journal#{self.source}"):
            table.delete_many(
                [(partition, old["sk"]) for old in table.query(partition, high=below)]
            )

    def _parts(self, number: int, entry: Entry) -> Iterator[Item]:
        packed = zlib.compress(msgspec.msgpack.encode(entry), 1)
        for part, start in enumerate(range(0, len(packed), _PART_BYTES)):
            pk, sk = self._key(number, part, self._epoch)
            yield {"pk": pk, "sk": sk, "body": packed[start : start + _PART_BYTES]}

    def _key(self, number: int, part: int = 0, epoch: str = "") -> ItemKey:
        # Later parts are written outside the fence, so each writer has keys of its own.
        suffix = f"#{epoch}#{part}" if part else ""
        partition = f"journal#{self.source}#{(number + part) % table.SHARDS}"
        return partition, table.ordered(number) + suffix

    def _write(self, *actions: table.Action) -> None:
        try:
            table.write(*actions)
        except table.Refused:
            raise Fenced(self.source) from None


def _head_key(source: str) -> ItemKey:
    return f"head#{source}", "head"
