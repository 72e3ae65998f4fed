"""The durable replication slot, which makes the server keep its log for us."""

import asyncio
import time

from msgspec import Struct

from fireclear.errors import SourceError
from fireclear.sources.libpq import Connection
from fireclear.sources.postgres import server
from fireclear.sources.postgres.server import Lsn

_SLOT = """
    SELECT coalesce(confirmed_flush_lsn - '0/0', 0) AS confirmed, active_pid,
        coalesce(pg_current_wal_lsn() - restart_lsn, 0) AS retained,
        coalesce(wal_status = 'lost', false) AS lost
    FROM pg_replication_slots WHERE slot_name = {name}
"""

_ROOM = """
    SELECT current_setting('max_replication_slots'), count(*),
        count(*) FILTER (WHERE slot_name ~ '^fireclear_' AND database = current_database())
    FROM pg_replication_slots WHERE NOT temporary
"""


class ReplicationSlot(Struct):
    confirmed: Lsn  # the server silently skips all that is before this
    active_pid: int | None
    retained: int
    lost: bool  # invalidated


async def read(connection: Connection, name: str) -> ReplicationSlot | None:
    return next(iter(await server.select(connection, ReplicationSlot, _SLOT, name=name)), None)


async def wait_until_inactive(connection: Connection, name: str) -> ReplicationSlot | None:
    """Wait until no connection is using the slot.

    The server ends a connection that has gone silent, because each of ours sets wal_sender_timeout.
    We never end one ourselves, since a stale stream task could then end the task that took over.
    """
    deadline = time.monotonic() + server.SILENCE_SECONDS * 1.5
    while (slot := await read(connection, name)) and slot.active_pid:
        if time.monotonic() > deadline:
            raise SourceError(
                f"the slot {name} is in use by the server's process {slot.active_pid}"
            )
        await asyncio.sleep(0.05)
    return slot


async def drop(connection: Connection, name: str) -> None:
    if await wait_until_inactive(connection, name):
        await server.run(connection, "SELECT pg_drop_replication_slot({name})", name=name)


async def advance(connection: Connection, name: str, lsn: Lsn) -> None:
    """Release the log before `lsn`. This is for when no stream is running."""
    statement = "SELECT pg_replication_slot_advance({name}, {lsn})"
    await server.run(connection, statement, name=name, lsn=server.lsn_text(lsn))


async def check_room(connection: Connection) -> None:
    """We need one durable slot, unless it already exists, and a temporary one for each load."""
    [row] = await server.run(connection, _ROOM)
    limit, used, ours = map(int, row)
    if (needed := used + (1 if ours else 2)) > limit:
        raise SourceError(
            f"{used} of the {limit} replication slots are taken; "
            f"restart the server after: ALTER SYSTEM SET max_replication_slots = {needed};"
        )
