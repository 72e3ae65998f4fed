"""Stands in for Lambda's SQS event source mappings: it hands each batch to delivery."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fireclear.clock import SECOND
from fireclear.delivery import batch
from fireclear.delivery.courier import claim_length
from fireclear.runtime import Runtime
from fireclear.store.queues import QUEUES, QueueMessage, QueueName

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.2  # between looks at an empty queue, unless this process has just sent to it
_BATCHES = 3  # of a backlog at once: more would only share the same processor
_GROWTH_SECONDS = 0.05  # but if none finishes in this time, they are waiting for receivers
_SLOW_SECONDS = 1  # a batch this old no longer counts as one of them
_MOST_MESSAGES = 1_000  # at once
_MOST_RECEIVED = 10  # SQS's limit for one call
_STOP_SECONDS = 2  # a batch that takes longer to finish is left as a crash would leave it


@contextmanager
def polling(runtime: Runtime, batch_size: int = _MOST_RECEIVED) -> Iterator[None]:
    """By default a batch is as large as template.yaml makes it. None waits to be filled."""
    with ExitStack() as parts:
        for queue in QUEUES:
            poller = _Poller(runtime, queue, batch_size)
            runtime.store.wake_ups.listeners.append(poller.nudge)
            parts.callback(runtime.store.wake_ups.listeners.remove, poller.nudge)
            poller.start()
            parts.callback(poller.stop)
        yield


def receive(runtime: Runtime, queue: QueueName) -> list[QueueMessage]:
    # Hidden for less time than on AWS, to resume soon after a kill. A message that comes back
    # while its batch is still at work finds the claim, and waits.
    return runtime.store.wake_ups.receive(queue, claim_length(runtime.settings) + SECOND)


def invoke(runtime: Runtime, queue: QueueName, messages: list[QueueMessage]) -> None:
    """Deliver a batch, and delete the messages that are done with."""
    kept, _ = batch.deliver(runtime, messages, 30 * SECOND)
    runtime.store.wake_ups.delete(queue, set(messages).difference(kept))


class _Poller(threading.Thread):
    def __init__(self, runtime: Runtime, queue: QueueName, batch_size: int) -> None:
        super().__init__(name="poller", daemon=True)
        self._runtime, self._queue, self._batch_size = runtime, queue, batch_size
        self._nudged, self._stopping = threading.Event(), threading.Event()
        self._finished = threading.Condition()
        self._batches: list[float] = []  # when each one began

    def nudge(self, queue: QueueName) -> None:
        if queue == self._queue:
            self._nudged.set()

    def stop(self) -> None:
        self._stopping.set()
        self._nudged.set()
        self.join(_STOP_SECONDS)
        with self._finished:
            self._finished.wait_for(lambda: not self._batches, _STOP_SECONDS)

    def run(self) -> None:
        while not self._stopping.is_set():
            self._nudged.clear()
            records: list[QueueMessage] = []
            backlog = True
            try:
                while backlog and len(records) < self._batch_size:
                    records += (received := receive(self._runtime, self._queue))
                    backlog = len(received) == _MOST_RECEIVED
            except Exception as error:
                log.warning("could not receive from a queue: %s", error)
                self._stopping.wait(1)
            if records:
                self._batches.append(began := time.monotonic())
                threading.Thread(target=self._invoke, args=[records, began], daemon=True).start()
            self._make_room(backlog)
            if not backlog and not self._stopping.is_set():
                self._nudged.wait(_IDLE_SECONDS)

    def _make_room(self, backlog: bool) -> None:
        with self._finished:
            self._finished.wait_for(lambda: len(self._batches) * self._batch_size < _MOST_MESSAGES)
            while backlog:
                recent = sum(began > time.monotonic() - _SLOW_SECONDS for began in self._batches)
                if recent < _BATCHES or not self._finished.wait(_GROWTH_SECONDS):
                    return

    def _invoke(self, records: list[QueueMessage], began: float) -> None:
        try:
            invoke(self._runtime, self._queue, records)
        except Exception as error:
            log.warning("a batch of deliveries will be tried again: %s", error)
        finally:
            with self._finished:
                self._batches.remove(began)
                self._finished.notify_all()
