"""Ending tasks that may swallow a cancel."""

import asyncio
import logging
from collections.abc import Iterable

log = logging.getLogger(__name__)

_CLEAN_UP_SECONDS = 3


async def cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    """Cancel them again and again until they have ended."""
    listed = list(tasks)
    while running := [task for task in listed if task.cancel()]:
        await asyncio.wait(running, timeout=_CLEAN_UP_SECONDS)
    for result in await asyncio.gather(*listed, return_exceptions=True):
        if isinstance(result, Exception):
            log.error("Unexpected failure", exc_info=result)
