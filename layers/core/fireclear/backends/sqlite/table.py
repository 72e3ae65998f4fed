"""The table, on SQLite. An item is MessagePack, with its keys copied into columns."""

import operator
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from fireclear.backends.sqlite.database import Database
from fireclear.backends.table import (
    HIGHEST,
    LOWEST,
    Action,
    Check,
    Delete,
    IndexName,
    Item,
    ItemKey,
    Put,
    Update,
)
from fireclear.chunks import chunks
from fireclear.errors import Refused, StoreError

_COLUMNS = "pk", "sk", "by_source", "by_trigger", "place", "expires"
_COMPARISONS = {"=": operator.eq, "<=": operator.le, ">=": operator.ge}
_PAGE_SIZE = 500
_DELETE = "DELETE FROM items WHERE pk = ? AND sk = ?"

_decode = msgspec.msgpack.Decoder(Item).decode
_encode = msgspec.msgpack.Encoder().encode


class SqliteTable:
    is_local = True

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: ItemKey) -> Item | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[ItemKey]) -> dict[ItemKey, Item]:
        return _select(self._database.read, keys)

    def query(
        self,
        partition: str,
        low: str = LOWEST,
        high: str = HIGHEST,
        *,
        index: IndexName | None = None,
        backwards: bool = False,
        page_size: int | None = None,
    ) -> Iterator[Item]:
        key, order = (index, "place") if index else ("pk", "sk")
        direction, beyond = ("DESC", "<") if backwards else ("ASC", ">")
        size, after = page_size or _PAGE_SIZE, ()
        while True:
            # Two items can have one place in an index, so the rowid tells where a page ended.
            rows = self._database.read(
                f"SELECT {order}, rowid, {'pk, sk' if index else 'item'} FROM items "
                f"WHERE {key} = ? AND {order} BETWEEN ? AND ? "
                f"{f'AND ({order}, rowid) {beyond} (?, ?)' if after else ''} "
                f"ORDER BY {order} {direction}, rowid {direction} LIMIT ?",
                (partition, low, high, *after, size),
            )
            for row in rows:
                yield {"place": row[0], "pk": row[2], "sk": row[3]} if index else _decode(row[2])
            if len(rows) < size:
                return
            after = rows[-1][:2]
            low, high = (low, rows[-1][0]) if backwards else (rows[-1][0], high)

    def count(self, partition: str, low: str = LOWEST, high: str = HIGHEST) -> int:
        query = "SELECT count(*) FROM items WHERE pk = ? AND sk BETWEEN ? AND ?"
        return int(self._database.read(query, (partition, low, high))[0][0])

    def write(self, actions: Sequence[Action]) -> None:
        if len({action.key for action in actions}) < len(actions):
            raise StoreError("two writes of one transaction have the same key")
        if actions:
            self._database.write(lambda connection: _write(connection, actions))

    def delete_many(self, keys: Iterable[ItemKey]) -> None:
        if listed := list(keys):
            self._database.write(lambda connection: connection.executemany(_DELETE, listed))


def _select(
    execute: Callable[[str, Sequence[Any]], Iterable[Any]], keys: Iterable[ItemKey]
) -> dict[ItemKey, Item]:
    found = {}
    for some in chunks(keys, _PAGE_SIZE):
        wanted = f"(VALUES {', '.join(['(?, ?)'] * len(some))})"
        query = f"SELECT item FROM {wanted} CROSS JOIN items ON pk = column1 AND sk = column2"
        for (packed,) in execute(query, list(chain.from_iterable(some))):
            item = _decode(packed)
            found[item["pk"], item["sk"]] = item
    return found


def _write(connection: sqlite3.Connection, actions: Sequence[Action]) -> None:
    needed = [action.key for action in actions if action.when or isinstance(action, Update)]
    stored = _select(connection.execute, needed)
    if places := [
        place
        for place, action in enumerate(actions)
        if not all(_holds(check, stored.get(action.key, {})) for check in action.when)
    ]:
        raise Refused(places)
    items = [
        action.item if isinstance(action, Put) else _updated(stored.get(action.key, {}), action)
        for action in actions
        if not isinstance(action, Delete)
    ]
    connection.executemany("REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?, ?)", map(_row, items))
    connection.executemany(_DELETE, [each.key for each in actions if isinstance(each, Delete)])


def _holds(check: Check, item: Item) -> bool:
    if check.attribute not in item:
        return check.or_missing or check.operator == "missing"
    if check.operator in _COMPARISONS:
        return bool(_COMPARISONS[check.operator](item[check.attribute], check.value))
    return check.operator == "exists"


def _updated(item: Item, update: Update) -> Item:
    sums = {name: item.get(name, 0) + more for name, more in update.add.items()}
    return item | {"pk": update.key[0], "sk": update.key[1]} | update.set | sums


def _row(item: Item) -> tuple[Any, ...]:
    present = {name: value for name, value in item.items() if value is not None}
    return *map(item.get, _COLUMNS), _encode(present)
