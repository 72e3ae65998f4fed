"""Keeps sources connected, and runs the errands that need a connection."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing, suppress
from functools import partial
from importlib import import_module
from types import ModuleType

import msgspec

from fireclear.errors import FireclearError
from fireclear.model.sources import SourceConfig
from fireclear.settings import settings
from fireclear.sources.messages import Cursor, Down, Live, Message
from fireclear.store import sources, table
from fireclear.store.sources import Errand
from fireclear.stream.retry import patiently, waits
from fireclear.stream.runner import Follower

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT = 0.2, 4
_LONGEST_ERRAND_WAIT = 600


def _kind(config: SourceConfig) -> ModuleType:
    return import_module(
        f"fireclear.sources.{config.type}" + ("" if config.type == "postgres" else ".client")
    )


def group(cursor: Cursor) -> tuple[str, str]:
    """Sources with the same group share a connection."""
    try:
        return cursor.config.type, _kind(cursor.config).group(cursor.config)
    except FireclearError:  # alone, where `follow` will say what is wrong with it
        return "", cursor.name


async def follow(followers: Sequence[Follower]) -> None:
    """Feed one group's followers until cancelled."""
    by_name = {follower.name: follower for follower in followers}
    cursors = [follower.cursor for follower in followers if follower.cursor]
    pauses = waits(_FIRST_WAIT, _LONGEST_WAIT)

    async def hand_over(message: Message) -> None:
        follower = by_name[message.source]
        await asyncio.shield(follower.handle(message))  # a step is never left half done
        await follower.committer.room()

    while True:
        for follower in followers:
            await follower.connecting()
        reason = "the source ended the connection"
        try:
            async with aclosing(_kind(cursors[0].config).follow(cursors, settings().stack)) as feed:
                async for message in feed:
                    await hand_over(message)
                    if isinstance(message, Live):
                        pauses = waits(_FIRST_WAIT, _LONGEST_WAIT)
                    del message  # a load is large
        except Exception as error:
            reason = explain(error)
        for name in by_name:
            await hand_over(Down(name, reason))
        await asyncio.sleep(next(pauses))


async def run_errand(errand: Errand, cursors: Sequence[Cursor]) -> None:
    """`cursors` are those of all present sources.

    It never gives up: a database that comes back would keep its log for an abandoned slot.
    """
    for pause in waits(_FIRST_WAIT, _LONGEST_ERRAND_WAIT):
        try:
            config = await asyncio.to_thread(errand.config.open)
            if errand.kind == "describe":
                await _describe(errand, config)
            else:
                await _release(errand, config, cursors)
            return
        except Exception as error:
            text = "Could not %s source %s; trying again in %.1f s: %s"
            log.warning(text, errand.kind, errand.name, pause, explain(error))
        await asyncio.sleep(pause)


async def _release(errand: Errand, config: SourceConfig, cursors: Sequence[Cursor]) -> None:
    gone = Cursor(errand.name, config)
    others = [cursor for cursor in cursors if group(cursor) == group(gone)]
    await _kind(config).release(gone, others, settings().stack)
    await patiently(partial(_finish_release, errand))


def _finish_release(errand: Errand) -> None:
    """In one call, because the job is cancelled as soon as its errand is seen to be gone."""
    table.write(table.delete(errand.key))
    errand.config.destroy()


async def _describe(errand: Errand, config: SourceConfig) -> None:
    try:
        answer = {"schema": await _kind(config).describe(errand.name, config)}
    except Exception as error:
        answer = {"error": explain(error)}
    with suppress(table.Refused):
        await patiently(partial(sources.answer, errand, msgspec.json.encode(answer).decode()))


def explain(error: Exception) -> str:
    """Only our own messages are known to hold no password."""
    if isinstance(error, FireclearError):
        return str(error)
    log.error("Unexpected failure", exc_info=error)
    return f"unexpected {type(error).__name__}; see the stream task's log"
