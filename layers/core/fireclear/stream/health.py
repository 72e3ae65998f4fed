"""Sources' statuses: stored for the API, and followed as the source `fireclear_sources`."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from fireclear import clock
from fireclear.model.built_in import SOURCES, SOURCES_SCHEMA
from fireclear.rows.codec import Codec, Row, Step
from fireclear.sources.messages import Described, Live, Load, Steps
from fireclear.store.status import Status, Statuses
from fireclear.stream.retry import with_retries
from fireclear.stream.runner import Runner

_TICK_SECONDS = 0.1
_FIGURES_SECONDS = 3  # how stale a stored lag or row count may be
_START_SECONDS = 30  # after a restart, how long a source may load before that counts as news


async def store(statuses: Statuses, runners: Mapping[str, Runner]) -> None:
    stored: dict[str, tuple[Status, float]] = {}
    while True:
        for name, runner in list(runners.items()):
            runner.measure()
            now, (last, when) = replace(runner.status), stored.get(name, (None, 0))
            if _news(now) != _news(last) or time.monotonic() - when > _FIGURES_SECONDS:
                await with_retries(partial(statuses.save, name, now))
                stored[name] = now, time.monotonic()
        await asyncio.sleep(_TICK_SECONDS)


def _news(of: Status | None) -> object:
    # An error in the data can be new with every row, so it counts only as being there or not.
    faults = of and (bool(of.error), of.triggers_in_error)
    return of and (of.status, of.config, of.schema, of.last_gap_at, faults)


async def feed(runner: Runner, runners: Mapping[str, Runner]) -> None:
    codec = Codec(SOURCES_SCHEMA)

    known: dict[str, Status] = {}

    def read() -> dict[str, Row]:
        nonlocal known
        present = {name: each.status for name, each in runners.items() if each.config}
        known = {name: _latest(known.get(name), now) for name, now in present.items()}
        rows = [_row(codec, name, each) for name, each in known.items()]
        return {codec.key(row): row for row in rows}

    await runner.handle(Described(SOURCES, SOURCES_SCHEMA))
    # Our own restart is no news about a source, so triggers wait until each has been heard from.
    deadline = time.monotonic() + _START_SECONDS
    while runner.triggers and time.monotonic() < deadline:
        if all(each.status.status != "loading" for each in runners.values() if each.config):
            break
        await asyncio.sleep(_TICK_SECONDS)
    rows = read()
    await runner.handle(Load(SOURCES, list(rows.values()), clock.now(), None, gap=True))
    await runner.handle(Live(SOURCES))
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        before, rows = rows, read()
        changed = [row for key, row in rows.items() if before.get(key) != row]
        step = Step(clock.now(), changed, list(before.keys() - rows.keys()))
        await runner.handle(Steps(SOURCES, [step], None))


def _latest(before: Status | None, now: Status) -> Status:
    """A new configuration ends an outage only by going live."""
    return before if before and (before.status, now.status) == ("down", "loading") else now


def _row(codec: Codec, name: str, of: Status) -> Row:
    return codec.encode(
        {
            "name": name,
            "status": of.status,
            "last_change_at": of.last_change_at and clock.iso(of.last_change_at),
            "last_gap_at": of.last_gap_at and clock.iso(of.last_gap_at),
            "error": of.error,
        }
    )
