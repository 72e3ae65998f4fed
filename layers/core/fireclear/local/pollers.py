"""Stands in for Lambda's SQS event source mappings: each batch is a call of the real handler."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fireclear import clock
from fireclear.backends.aws import clients
from fireclear.chunks import chunks
from fireclear.delivery.courier import claim_length
from fireclear.settings import settings

log = logging.getLogger(__name__)

Handler = Callable[[dict[str, Any], Any], dict[str, Any]]

_IDLE_SECONDS = 0.2  # between looks at an empty queue, unless this process has just sent to it
_BATCHES = 3  # of a backlog at once: more would only share the same processor
_GROWTH_SECONDS = 0.05  # but if none finishes in this time, they are waiting for receivers
_SLOW_SECONDS = 1  # a batch this old no longer counts as one of them
_MOST_MESSAGES = 1_000  # at once
_MOST_RECEIVED = 10  # SQS's limit for one call
_STOP_SECONDS = 2  # a batch that takes longer to finish is left as a crash would leave it


class Context:
    """What the handler uses of Lambda's."""

    def __init__(self, seconds: float = 30) -> None:
        self._deadline = time.monotonic() + seconds

    def get_remaining_time_in_millis(self) -> int:
        return int((self._deadline - time.monotonic()) * 1_000)


@contextmanager
def polling(handler: Handler, batch_size: int = _MOST_RECEIVED) -> Iterator[None]:
    """By default a batch is as large as template.yaml makes it. None waits to be filled."""
    queues = settings().delivery_queue, settings().retry_queue
    first, retries = pollers = [_Poller(queue, handler, batch_size) for queue in queues]
    with ExitStack() as parts:
        # The emulator's long poll wakes only ten times a second, which would be most of the delay.
        for service, call, poller in [
            ("events", "PutEvents", first),
            ("sqs", "SendMessageBatch", first),
            ("sqs", "SendMessageBatch", retries),
            ("sqs", "ChangeMessageVisibilityBatch", retries),
        ]:
            hooks, name = clients.client(service).meta.events, f"after-call.*.{call}"
            hooks.register(name, poller.nudge)
            parts.callback(hooks.unregister, name, poller.nudge)
        for poller in pollers:
            poller.start()
            parts.callback(poller.stop)
        yield


def receive(queue: str) -> list[dict[str, Any]]:
    """Messages, as `Records` of an invocation."""
    reply = clients.client("sqs").receive_message(
        QueueUrl=queue,
        MaxNumberOfMessages=_MOST_RECEIVED,
        WaitTimeSeconds=0,
        # Shorter than on AWS, to resume soon after a kill. A message that comes back while its
        # batch is still at work finds the claim, and waits.
        VisibilityTimeout=math.ceil(claim_length() / clock.SECOND) + 1,
        MessageSystemAttributeNames=["SentTimestamp"],
    )
    return [
        {
            "messageId": message["MessageId"],
            "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"],
            "attributes": message["Attributes"],
            "eventSource": "aws:sqs",
            "eventSourceARN": f"arn:aws:sqs:us-east-1:000000000000:{queue.rpartition('/')[2]}",
        }
        for message in reply.get("Messages", [])
    ]


def invoke(handler: Handler, queue: str, records: list[dict[str, Any]]) -> None:
    """Call the handler, and delete the messages that it does not report as failures."""
    failures = handler({"Records": records}, Context())["batchItemFailures"]
    kept = {failure["itemIdentifier"] for failure in failures}
    entries = [
        {"Id": str(n), "ReceiptHandle": record["receiptHandle"]}
        for n, record in enumerate(records)
        if record["messageId"] not in kept
    ]
    for some in chunks(entries, _MOST_RECEIVED):
        clients.client("sqs").delete_message_batch(QueueUrl=queue, Entries=some)


class _Poller(threading.Thread):
    def __init__(self, queue: str, handler: Handler, batch_size: int) -> None:
        super().__init__(name="poller", daemon=True)
        self._queue, self._handler, self._batch_size = queue, handler, batch_size
        self._nudged, self._stopping = threading.Event(), threading.Event()
        self._finished = threading.Condition()
        self._batches: list[float] = []  # when each one began

    def nudge(self, **_: Any) -> None:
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
            records: list[dict[str, Any]] = []
            backlog = True
            try:
                while backlog and len(records) < self._batch_size:
                    records += (received := receive(self._queue))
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

    def _invoke(self, records: list[dict[str, Any]], began: float) -> None:
        try:
            invoke(self._handler, self._queue, records)
        except Exception as error:
            log.warning("a batch of deliveries will be tried again: %s", error)
        finally:
            with self._finished:
                self._batches.remove(began)
                self._finished.notify_all()
