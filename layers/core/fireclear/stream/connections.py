"""Keeps sources connected, and runs the jobs that need a connection."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from fireclear.errors import FireclearError
from fireclear.model.sources import SourceConfig
from fireclear.retry import backoff
from fireclear.runtime import Runtime
from fireclear.sources.messages import Cursor, Down, Live, Message
from fireclear.sources.protocol import SourceType
from fireclear.sources.registry import SOURCE_TYPES
from fireclear.store.sources import Description, SourceJob
from fireclear.stream.retry import with_retries
from fireclear.stream.runner import Runner

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT = 0.2, 4
_LONGEST_JOB_WAIT = 600


def _kind(config: SourceConfig) -> SourceType[Any]:
    return SOURCE_TYPES[config.type]


def group(cursor: Cursor[Any]) -> tuple[str, str]:
    """Sources with the same group share a connection."""
    try:
        shared = _kind(cursor.config).group(cursor.config)
    except FireclearError:  # alone, where `follow` will say what is wrong with it
        shared = None
    return (cursor.config.type, shared) if shared else ("", cursor.name)


async def follow(runtime: Runtime, runners: Sequence[Runner]) -> None:
    """Feed one group's runners until cancelled."""
    by_name = {runner.name: runner for runner in runners}
    cursors = [runner.cursor for runner in runners if runner.cursor]
    pauses = backoff(_FIRST_WAIT, _LONGEST_WAIT)

    async def hand_over(message: Message) -> None:
        runner = by_name[message.source]
        await asyncio.shield(runner.handle(message))  # a step is never left half done
        await runner.committer.room()

    while True:
        for runner in runners:
            await runner.connecting()
        reason = "the source ended the connection"
        try:
            async with aclosing(
                _kind(cursors[0].config).follow(cursors, runtime.settings.stack)
            ) as feed:
                async for message in feed:
                    await hand_over(message)
                    if isinstance(message, Live):
                        pauses = backoff(_FIRST_WAIT, _LONGEST_WAIT)
                    del message  # a load is large
        except Exception as error:
            reason = explain(error)
        for name in by_name:
            await hand_over(Down(name, reason))
        await asyncio.sleep(next(pauses))


async def run_job(runtime: Runtime, job: SourceJob, cursors: Sequence[Cursor[Any]]) -> None:
    """`cursors` are those of all present sources.

    It never gives up: a database that comes back would keep its log for an abandoned slot.
    """
    for pause in backoff(_FIRST_WAIT, _LONGEST_JOB_WAIT):
        try:
            config = await asyncio.to_thread(runtime.store.sources.unseal, job.config)
            if job.kind == "describe":
                await _describe(runtime, job, config)
            else:
                await _release(runtime, job, config, cursors)
            return
        except Exception as error:
            text = "Could not %s source %s; trying again in %.1f s: %s"
            log.warning(text, job.kind, job.name, pause, explain(error))
        await asyncio.sleep(pause)


async def _release(
    runtime: Runtime, job: SourceJob, config: SourceConfig, cursors: Sequence[Cursor[Any]]
) -> None:
    gone = Cursor(job.name, config)
    others = [cursor for cursor in cursors if group(cursor) == group(gone)]
    await _kind(config).release(gone, others, runtime.settings.stack)
    await with_retries(partial(runtime.store.sources.finish, job))


async def _describe(runtime: Runtime, job: SourceJob, config: SourceConfig) -> None:
    try:
        answer = Description(await _kind(config).describe(job.name, config))
    except Exception as error:
        answer = Description(error=explain(error))
    await with_retries(partial(runtime.store.sources.answer, job, answer))


def explain(error: Exception) -> str:
    """Only our own messages are known to hold no password."""
    if isinstance(error, FireclearError):
        return str(error)
    log.error("Unexpected failure", exc_info=error)
    return f"unexpected {type(error).__name__}; see the stream task's log"
