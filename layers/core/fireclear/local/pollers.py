"""Stands in for Lambda's SQS event source mappings and the sweep's schedule, on an emulator."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from fireclear.chunks import chunks
from fireclear.clock import SECOND
from fireclear.delivery import batch
from fireclear.delivery.claims import claim_length
from fireclear.delivery.transport import Transport
from fireclear.errors import StoreError
from fireclear.runtime import Runtime
from fireclear.store.queues import QUEUES, QueueMessage, QueueName, WakeUp

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.2  # between looks at an empty queue, unless this process has just sent to it
_BUSY_CALLS = 3  # an emulator serves one at a time, so more would only make claims run out
_MOST_BATCHES = 20
_MOST_RECEIVED = 10  # SQS's limit for one call
_SWEEP_SECONDS = 60
_STOP_SECONDS = 2  # a batch that takes longer to finish is left as a crash would leave it


@contextmanager
def polling(runtime: Runtime, batch_size: int = _MOST_RECEIVED) -> Iterator[None]:
    """By default a batch is as large as template.yaml makes it. None waits to be filled."""
    stop = threading.Event()
    thread = threading.Thread(
        target=asyncio.run, args=[_poll(runtime, batch_size, stop)], name="pollers", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(2 * _STOP_SECONDS)


def receive(runtime: Runtime, queue: QueueName) -> list[QueueMessage]:
    # Hidden for less time than on AWS, to resume soon after a kill. A message that comes back
    # while its batch is still at work finds the claim, and waits.
    return runtime.store.wake_ups.receive(queue, claim_length(runtime.settings) + SECOND)


async def invoke(runtime: Runtime, transport: Transport, messages: list[QueueMessage]) -> None:
    """Deliver a batch of one queue, and delete the messages that are done with."""
    kept, _ = await batch.deliver(runtime, transport, messages, 30 * SECOND)
    done = set(messages).difference(kept)
    await asyncio.to_thread(runtime.store.wake_ups.delete, messages[0].queue, done)


async def _poll(runtime: Runtime, batch_size: int, stop: threading.Event) -> None:
    loop, transport = asyncio.get_running_loop(), Transport(runtime.settings.allowed_ranges)
    loop.set_default_executor(threads := _Threads())
    pollers = {
        queue: _Poller(runtime, transport, threads, queue, batch_size if queue == "delivery" else 1)
        for queue in QUEUES
    }

    def nudge(queue: QueueName) -> None:
        """The emulator's long poll wakes ten times a second, which would be most of the delay."""
        with suppress(RuntimeError):  # the loop has just closed
            loop.call_soon_threadsafe(pollers[queue].nudged.set)

    runtime.store.wake_ups.listeners.append(nudge)
    tasks = [loop.create_task(each.run()) for each in pollers.values()]
    tasks.append(loop.create_task(_schedule_sweeps(runtime)))
    while not stop.is_set():
        await asyncio.sleep(0.05)
    runtime.store.wake_ups.listeners.remove(nudge)
    for task in tasks:
        task.cancel()
    if batches := {each for poller in pollers.values() for each in poller.batches}:
        await asyncio.wait(batches, timeout=_STOP_SECONDS)
    await transport.close()


async def _schedule_sweeps(runtime: Runtime) -> None:
    while True:
        with suppress(StoreError):
            await asyncio.to_thread(runtime.store.wake_ups.send, [(WakeUp(sweep=True), 0)])
        await asyncio.sleep(_SWEEP_SECONDS)


class _Threads(ThreadPoolExecutor):
    """For the calls to the emulator. There are enough that no batch waits for another's."""

    def __init__(self) -> None:
        super().__init__(64)
        self.calls: set[Future[Any]] = set()  # under way

    def submit(self, call: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        self.calls.add(future := super().submit(call, *arguments, **options))
        future.add_done_callback(self.calls.discard)
        return future


class _Poller:
    def __init__(
        self, runtime: Runtime, transport: Transport, threads: _Threads, queue: QueueName, size: int
    ) -> None:
        self._threads = threads
        self._runtime, self._transport, self._queue, self._size = runtime, transport, queue, size
        self.nudged = asyncio.Event()
        self.batches: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        while True:
            self.nudged.clear()
            messages, backlog = await asyncio.to_thread(self._receive)
            for some in chunks(messages, self._size):
                self.batches.add(task := asyncio.create_task(self._invoke(some)))
                task.add_done_callback(self.batches.discard)
                await self._make_room()
            if not backlog:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.nudged.wait(), _IDLE_SECONDS)

    async def _make_room(self) -> None:
        """Batches that wait for receivers keep no others from starting, up to a limit."""
        await asyncio.sleep(0.005)
        while len(self.batches) >= _MOST_BATCHES or (
            self.batches and len(self._threads.calls) >= _BUSY_CALLS
        ):
            await asyncio.sleep(0.01)

    def _receive(self) -> tuple[list[QueueMessage], bool]:
        """Some messages, and whether there seem to be more."""
        messages: list[QueueMessage] = []
        try:
            while len(messages) < self._size:
                messages += (received := receive(self._runtime, self._queue))
                if len(received) < _MOST_RECEIVED:
                    return messages, False
        except StoreError as error:
            log.warning("could not receive from a queue: %s", error)
            return messages, False
        return messages, True

    async def _invoke(self, messages: list[QueueMessage]) -> None:
        try:
            await invoke(self._runtime, self._transport, messages)
        except Exception as error:
            log.warning("a batch of deliveries will be tried again: %s", error)
