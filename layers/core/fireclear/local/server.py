"""`fireclear dev`: the real handlers and stream task in one process."""

import asyncio
import os
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from fireclear.config.model import Config
from fireclear.errors import FireclearError, Invalid
from fireclear.local import state
from fireclear.local.gateway import gateway, own_pages_only
from fireclear.service.apply import Difference, apply
from fireclear.settings import Settings
from fireclear.stream.task import StreamTask
from fireclear.web.live import server

_ARMING_SECONDS = 2  # "ready" means armed, unless a source is slow or down


class Stack(NamedTuple):
    url: str
    api_token: str
    read_token: str
    applied: Difference
    task: StreamTask

    @property
    def link(self) -> str:
        """The console, signed in. A fragment is never sent, so it reaches no log."""
        return self.url if _token_was_given() else f"{self.url}/#token={self.api_token}"

    @property
    def export(self) -> str:
        token = "" if _token_was_given() else f" FIRECLEAR_API_TOKEN={self.api_token}"
        return f"export FIRECLEAR_URL={self.url}{token}"


def _token_was_given() -> bool:
    """Whoever gave a token knows it, and what we print may be going to a log."""
    return bool(os.getenv("FIRECLEAR_API_TOKEN"))


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@asynccontextmanager
async def running(
    config: Config, port: int, folder: Path, aws_endpoint: str | None = None
) -> AsyncIterator[Stack]:
    """Port 0 takes a free one."""
    async with AsyncExitStack() as parts:
        listener = parts.enter_context(_listen(port))
        port = listener.getsockname()[1]
        given = os.getenv("FIRECLEAR_API_TOKEN"), os.getenv("FIRECLEAR_READ_TOKEN")
        if given[0] and given[0] == given[1]:
            raise Invalid("FIRECLEAR_API_TOKEN and FIRECLEAR_READ_TOKEN must differ")
        os.environ["POWERTOOLS_LOG_LEVEL"] = "WARNING"
        ranges = ["127.0.0.0/8", "::1/128", os.getenv("FIRECLEAR_ALLOWED_RANGES")]
        settings = Settings(
            allowed_ranges=",".join(filter(None, ranges)), live_url=f"ws://127.0.0.1:{port}"
        )
        runtime = parts.enter_context(
            state.on_emulator(aws_endpoint, settings)
            if aws_endpoint
            else state.in_folder(folder, settings)
        ).runtime
        api_token = runtime.store.tokens.ensure("admin", given[0])
        read_token = runtime.store.tokens.ensure("read", given[1])

        stop, task = asyncio.Event(), StreamTask(runtime)
        app = own_pages_only(server.app(task, gateway(runtime)), port)
        tasks = [asyncio.create_task(task.run(stop))]
        tasks[0].add_done_callback(_stop_on_failure)
        try:
            applied = await asyncio.to_thread(
                apply, runtime, config, wait=_ARMING_SECONDS, unchecked=True
            )
            tasks.append(asyncio.create_task(server.serve(app, listener, stop)))
            yield Stack(f"http://127.0.0.1:{port}", api_token, read_token, applied, task)
        finally:
            stop.set()
            await asyncio.gather(*tasks)


def _stop_on_failure(stream: asyncio.Task[None]) -> None:
    """Without its stream task the stack would still look healthy."""
    if not stream.cancelled() and stream.exception():
        signal.raise_signal(signal.SIGTERM)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=2048)
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise FireclearError(f"cannot listen on port {port}: {why}; try --port") from None
