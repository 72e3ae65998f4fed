"""One term of the lease: a runner for each source and a connection for each group of them."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

from fireclear.model.built_in import SOURCES
from fireclear.runtime import Runtime
from fireclear.sources.messages import Down
from fireclear.store.journal import Fenced
from fireclear.store.sources import SourceJob, SourceRecord
from fireclear.store.status import Status
from fireclear.stream import connections, health
from fireclear.stream.retry import with_retries
from fireclear.stream.runner import Observer, Runner

log = logging.getLogger(__name__)

# Changes come in bursts, so the poll is brisk for a while after one.
_POLL_SECONDS, _BRISK_POLL_SECONDS, _BRISK_SECONDS = 0.2, 0.02, 2
_FLUSH_SECONDS = 12
_RESTART_SECONDS = 2
_CLEAN_UP_SECONDS = 3
_CUT_OFF_SECONDS = 30  # with no answer from AWS; well past the lease

Job = Callable[[], Coroutine[Any, Any, None]]


class Supervisor:
    def __init__(
        self, runtime: Runtime, number: int, runners: dict[str, Runner], observer: Observer
    ) -> None:
        self.number, self._runtime, self._store = number, runtime, runtime.store
        self._shown = runners
        self._observer = observer
        self._runners: dict[str, Runner] = {}  # also of removed sources, which owe CLEARs
        self._running: dict[Runner, asyncio.Task[None]] = {}
        self._jobs: dict[Hashable, asyncio.Task[None]] = {}
        self._fenced = False

    async def run(self, ended: Callable[[], bool]) -> None:
        """Work until `ended()` or until fenced, then commit and publish what is in hand."""
        last = await with_retries(self._store.statuses.stored)
        seen, brisk_until = None, 0.0
        try:
            while not (ended() or self._fenced):
                try:
                    async with asyncio.timeout(_CUT_OFF_SECONDS):  # wait_for can lose a cancel
                        catalog = await with_retries(self._store.sources.read)
                except TimeoutError:
                    await self._free_slots()
                    continue
                if catalog != seen:
                    seen, brisk_until = catalog, time.monotonic() + _BRISK_SECONDS
                self._keep_runners(catalog[0], last)
                ready, held = self._ready_runners()
                await self._keep_jobs(dict(self._wanted_jobs(ready, held, catalog[1])))
                _allow_acknowledging(ready, held)  # the old jobs have ended, the new not begun
                brisk = time.monotonic() < brisk_until
                await asyncio.sleep(_BRISK_POLL_SECONDS if brisk else _POLL_SECONDS)
        finally:
            await self._keep_jobs({})
            await asyncio.gather(*map(_close, self._running, self._running.values()))
            self._shown.clear()

    async def _free_slots(self) -> None:
        """Another task may have the lease by now, and a slot serves only one. Replay loses none."""
        ready, _ = self._ready_runners()
        holders = [each for each in ready if each.config and each.config.type == "postgres"]
        groups = [key for key in self._jobs if isinstance(key, frozenset) and key & {*holders}]
        await _cancel([self._jobs.pop(key) for key in groups])
        for each in holders:
            await each.handle(Down(each.name, "the stream task cannot reach AWS"))

    def _keep_runners(self, listed: list[SourceRecord], last: Mapping[str, Status]) -> None:
        by_name = {SOURCES: SourceRecord(SOURCES, None, 0, 0)} | {
            each.name: each for each in listed
        }
        for name, source in by_name.items():
            old = self._runners.get(name)
            if old and old.config == source.config and not self._running[old].done():
                old.expect(source.changes)
                continue
            new = Runner(
                self._store, source, old.status if old else last.get(name, Status()), self._observer
            )
            self._runners[name] = new
            self._running[new] = asyncio.create_task(self._run(new, old))
            if source.config or name == SOURCES:
                self._shown[name] = new
            else:
                self._shown.pop(name, None)

    async def _run(self, runner: Runner, replaced: Runner | None) -> None:
        try:
            if replaced:
                await _close(replaced, self._running[replaced])
                del self._running[replaced]
            await runner.run(self.number)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, Fenced):
                log.warning("Another stream task has taken over source %s", runner.name)
                self._fenced = True
            else:
                runner.status.status, runner.status.error = "down", connections.explain(error)
            runner.close()
            await asyncio.sleep(0 if self._fenced else _RESTART_SECONDS)

    def _ready_runners(self) -> tuple[list[Runner], set[str]]:
        """The runners that are ready for messages, and the types of the rest.

        Until a source has recovered its group is unknown, so it may share a slot with any of its
        type.
        """
        ready: list[Runner] = []
        held: set[str] = set()
        for each in self._shown.values():
            if each.recovered and not each.closed:
                ready.append(each)
            elif each.config:
                held.add(each.config.type)
        return ready, held

    def _wanted_jobs(
        self, ready: list[Runner], held: set[str], jobs: list[SourceJob]
    ) -> Iterable[tuple[Hashable, Job]]:
        yield "health", partial(health.store, self._store.statuses, self._shown)
        groups = defaultdict(list)
        for runner in ready:
            if runner.cursor:
                groups[connections.group(runner.cursor)].append(runner)
            else:
                yield runner, partial(health.feed, runner, self._shown)
        for members in groups.values():
            yield frozenset(members), partial(connections.follow, self._runtime, members)
        cursors = [runner.cursor for runner in ready if runner.cursor]
        for job in jobs:
            # A release must know of every source that still uses the same database.
            if job.kind == "describe" or job.config.type not in held:
                yield job, partial(connections.run_job, self._runtime, job, cursors)

    async def _keep_jobs(self, wanted: dict[Hashable, Job]) -> None:
        """Stop the old before starting the new, as they may need the same replication slot."""
        old = [key for key, task in self._jobs.items() if key not in wanted or task.done()]
        await _cancel([self._jobs.pop(key) for key in old])
        for key in wanted.keys() - self._jobs.keys():
            self._jobs[key] = asyncio.create_task(wanted[key]())


def _allow_acknowledging(ready: list[Runner], held: set[str]) -> None:
    for each in ready:
        if each.cursor:
            each.cursor.retain_log = each.cursor.config.type in held
            each.cursor.committed = each.committer.journal.head.position


async def _close(runner: Runner, task: asyncio.Task[None]) -> None:
    runner.close()
    await asyncio.wait([task], timeout=_FLUSH_SECONDS if runner.recovered else 0)
    await _cancel([task])


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    # psycopg can turn a cancel into an error of its own, after which a connection is retried.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_CLEAN_UP_SECONDS)
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, Exception):
            log.error("Unexpected failure", exc_info=result)
