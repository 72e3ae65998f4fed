"""Calls to AWS from the event loop: off its thread, and again until they succeed."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fireclear.errors import Busy, StoreError
from fireclear.retry import backoff

T = TypeVar("T")
Report = Callable[[str | None], None]  # why a call is waiting, and None once it is through

log = logging.getLogger(__name__)
_threads = ThreadPoolExecutor(48, thread_name_prefix="aws")


async def with_retries(call: Callable[[], T], report: Report = lambda why: None) -> T:
    """`call` must be safe to repeat. Giving up would lose an event, so this never does."""
    pauses, failed = backoff(0.1, 3), False
    while True:
        try:
            result = await asyncio.get_running_loop().run_in_executor(_threads, call)
        except (StoreError, Busy) as error:
            log.warning("A call to AWS failed and will be repeated: %s", error)
            failed = True
            report(str(error))
            await asyncio.sleep(next(pauses))
        else:
            if failed:
                report(None)
            return result
