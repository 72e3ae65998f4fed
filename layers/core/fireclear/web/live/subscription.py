"""One subscription, in either protocol: the current rows, then every change."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import msgspec

from fireclear.engine.engine import Engine
from fireclear.engine.watch import RowChange
from fireclear.errors import Conflict, NotFound, no_such
from fireclear.model.schema import Schema
from fireclear.rows.codec import Key, Row
from fireclear.web.live.client_socket import ClientSocket, Id, frame
from fireclear.web.live.hub import Hub, LiveSource
from fireclear.web.live.message_batch import BATCH_CHANGES, Encoder, MessageBatch
from fireclear.web.live.shared_watch import Filter, SharedWatch

_NEW_SOURCE_SECONDS = 0.5  # the stream task polls for sources, so it may not know of one yet


class Subscription:
    def __init__(
        self, hub: Hub, connection: ClientSocket, id: Id, on_backlog: Callable[[], None]
    ) -> None:
        self._hub, self._connection, self._on_backlog = hub, connection, on_backlog
        self.stopped = False  # at once, while cancelling takes a few turns of the loop
        self._id = id
        self._ending = b"}" if id is None else b',"id":%b}' % msgspec.json.encode(id)
        self._queue: deque[MessageBatch] = deque()
        self._queued = self._largest = 0  # bytes
        self._more = asyncio.Event()
        # During the load: what the rows that have changed since it began were at that moment.
        self._pinned: dict[Key, Row | None] | None = None

    @property
    def backlog(self) -> int:
        """Bytes waiting, apart from the largest step: one reload does not make a client slow."""
        return max(0, self._queued - self._largest)

    def send(self, **message: Any) -> None:
        self._write(frame(message, self._id))

    def _write(self, frames: bytes) -> None:
        if not self.stopped:
            self._connection.write(frames)

    async def exists(self, name: str) -> None:
        hub = self._hub
        with suppress(TimeoutError):
            async with asyncio.timeout(_NEW_SOURCE_SECONDS):
                await hub.when(lambda: bool(hub.source(name)))
        if not hub.source(name):
            raise NotFound(no_such("source", name, hub.schemas()))

    async def described(self, name: str) -> Schema:
        while not (schema := self._source(name).status.schema):
            await self._hub.change(name)
        return schema

    async def expect(self, name: str, schema: Schema) -> LiveSource:
        """The source, as long as it has this schema."""
        if await self.described(name) != schema:
            raise Conflict(f"the columns of source '{name}' have changed; subscribe again")
        return self._source(name)

    async def live(self, name: str, schema: Schema) -> LiveSource:
        while not is_live(source := await self.expect(name, schema)):
            await self._hub.change(name)
        return source

    def _source(self, name: str) -> LiveSource:
        if source := self._hub.source(name):
            return source
        raise NotFound(f"the source '{name}' was removed")

    async def follow(
        self,
        source: LiveSource,
        wanted: Filter,
        encoder: Encoder,
        through_outages: bool,
        on_loaded: Callable[[int], None] = lambda matching: None,
    ) -> None:
        """Send a live source's rows and changes, and return when they can go on no longer."""
        engine = source.engine
        assert engine

        def is_over() -> bool:
            goes_on = not source.closed if through_outages else is_live(source)
            return not goes_on or source.engine is not engine

        over = self._hub.when(is_over)
        sending = asyncio.create_task(self._send(source, engine, wanted, encoder, on_loaded))
        try:
            await asyncio.wait([sending, over], return_when=asyncio.FIRST_COMPLETED)
        finally:
            over.cancel()
            sending.cancel()
        await asyncio.wait([sending])
        if not sending.cancelled():
            sending.result()
        if self._pinned is None:
            await self._catch_up()
        self._queue.clear()
        self._queued, self._largest, self._pinned = 0, 0, None

    async def _send(
        self,
        source: LiveSource,
        engine: Engine,
        wanted: Filter,
        encoder: Encoder,
        on_loaded: Callable[[int], None],
    ) -> None:
        with ExitStack() as joined:
            await self._hub.turn()
            async with source.lock:
                shared = joined.enter_context(self._hub.watching(source, engine, wanted))
            while not shared.watch.filled:
                async with source.lock:
                    shared.fill()
                await self._hub.turn()
            async with source.lock:
                keys, matching, self._pinned = shared.keys(), len(shared.watch.members), {}
                joined.enter_context(shared.listening(encoder, self._offer))
            await self._load(source, shared, keys, encoder)
            del keys
            on_loaded(matching)
            while True:
                await self._catch_up()
                self._more.clear()
                await self._more.wait()

    async def _load(
        self, source: LiveSource, shared: SharedWatch, keys: list[Key], encoder: Encoder
    ) -> None:
        """Send the rows as they were on joining, since the changes after that are in the queue."""
        pinned = self._pinned
        assert pinned is not None
        for start in range(0, len(keys), BATCH_CHANGES):
            await self._connection.writable.wait()
            await self._hub.turn()
            async with source.lock:
                some, rows = keys[start : start + BATCH_CHANGES], shared.engine.rows
                inserts = [(key, None, pinned.get(key) or rows[key]) for key in some]
            self._write(MessageBatch(inserts, encoder).frames(self._ending))
        self._pinned = None

    async def _catch_up(self) -> None:
        while self._queue:
            await self._connection.writable.wait()
            if not self._queue[0].is_encoded:
                await self._hub.turn()
            batch = self._queue.popleft()
            self._queued -= batch.size
            self._write(batch.frames(self._ending))
        self._largest = 0

    def _offer(self, changes: Sequence[RowChange], batches: Sequence[MessageBatch]) -> None:
        if self._pinned is not None:
            for key, before, _ in changes:
                self._pinned.setdefault(key, before)
        queued = self._queued
        for batch in batches:
            has_room = self._connection.writable.is_set()
            if has_room and batch.is_encoded and not self._queue and self._pinned is None:
                self._write(batch.frames(self._ending))
            else:
                self._queue.append(batch)
                self._queued += batch.size
        if self._queued > queued:
            self._largest = max(self._largest, self._queued - queued)
            self._on_backlog()
        if self._queue:
            self._more.set()


def is_live(source: LiveSource) -> bool:
    return source.status.status == "live" and not source.closed
