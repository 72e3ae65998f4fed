"""A small server of the AMI Center protocol, on loopback: keyed tables that clients can follow."""

import itertools
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed

from fireclear.conditions import select
from fireclear.errors import Invalid

Data = Mapping[str, Any]

_UPDATES_IN_A_FRAME = 1_000
_json = msgspec.json.Encoder(decimal_format="number").encode


class _Request(msgspec.Struct):
    action: str
    sql: str


def send(sockets: Iterable[ServerConnection], frame: Data) -> None:
    """Send without waiting, so that no change can come in the middle of a load."""
    broadcast(sockets, _json(frame).decode())


def _send_updates(sockets: Iterable[ServerConnection], updates: Sequence[Data]) -> None:
    for start in range(0, len(updates), _UPDATES_IN_A_FRAME):
        send(sockets, {"type": "updates", "updates": updates[start : start + _UPDATES_IN_A_FRAME]})


class SimulatedTable:
    """Subscribers get every column, whichever they ask for."""

    def __init__(
        self, columns: Mapping[str, str], key: str | Sequence[str], keep: int | None = None
    ) -> None:
        """Past `keep` rows, the oldest is deleted."""
        self.columns = dict(columns)
        self.key = [key] if isinstance(key, str) else list(key)
        self.subscribers: set[ServerConnection] = set()
        self._keep = keep
        self._objects: dict[tuple[Any, ...], tuple[int, Data]] = {}
        self._ids = itertools.count(1)

    def commit(self, *rows: Data, deleted: Iterable[Any] = ()) -> None:
        """A row with a known key is an update, and may be partial. A composite key is a tuple."""
        updates = [self._put(row) for row in rows]
        updates += [self._delete(key if isinstance(key, tuple) else (key,)) for key in deleted]
        while self._keep is not None and len(self._objects) > self._keep:
            updates.append(self._delete(next(iter(self._objects))))
        _send_updates(self.subscribers, updates)

    def additions(self) -> list[Data]:
        return [{"action": "add", "objectId": id, "row": row} for id, row in self._objects.values()]

    def load(self, socket: ServerConnection) -> None:
        _send_updates([socket], self.additions())
        send([socket], {"type": "snapshot"})
        self.subscribers.add(socket)

    def _put(self, row: Data) -> Data:
        key = tuple(row[name] for name in self.key)
        id, old = self._objects.get(key) or (next(self._ids), {})
        self._objects[key] = id, {**old, **row}
        return {"action": "update" if old else "add", "objectId": id, "row": row}

    def _delete(self, key: tuple[Any, ...]) -> Data:
        return {"action": "delete", "objectId": self._objects.pop(key)[0]}


class Center:
    def __init__(self, tables: Mapping[str, SimulatedTable]) -> None:
        self.tables = dict(tables)
        self.url = ""

    @asynccontextmanager
    async def serving(self, **options: Any) -> AsyncIterator[None]:
        """Listen on a free port. With no Origin allowed, no web page can read the tables."""
        async with serve(
            self._answer_requests, "127.0.0.1", 0, origins=[None], close_timeout=1, **options
        ) as server:
            self.url = f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}/center"
            yield

    def source(self, name: str) -> dict[str, Any]:
        """A table as an entry of a configuration's `sources`."""
        table = self.tables[name]
        where = {"type": "ami", "url": self.url, "table": name}
        return where | {"primary_key": table.key, "columns": table.columns}

    def subscribe(self, socket: ServerConnection, table: SimulatedTable) -> None:
        table.load(socket)

    async def _answer_requests(self, socket: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            async for request in socket:
                try:
                    self.subscribe(socket, self._table(request))
                except (Invalid, msgspec.DecodeError) as error:
                    send([socket], {"type": "error", "message": str(error)})
        for table in self.tables.values():
            table.subscribers.discard(socket)

    def _table(self, text: str | bytes) -> SimulatedTable:
        request = msgspec.json.decode(text, type=_Request)
        columns, name, where = select.parse(request.sql)
        if request.action != "subscribe" or where:
            raise Invalid("the simulator only subscribes to whole tables")
        if name not in self.tables:
            raise Invalid(f"there is no table '{name}'")
        if unknown := set(columns or ()) - self.tables[name].columns.keys():
            raise Invalid(f"'{name}' has no column '{min(unknown)}'")
        return self.tables[name]
