"""The delivery, retry and dead-letter queues. A message only says which alert to look at."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from fireclear import clock
from fireclear.backends.aws import clients
from fireclear.chunks import chunks
from fireclear.clock import Micros
from fireclear.settings import settings

_LONGEST_WAIT = 900  # SQS's limit for a delay. A message that wakes early goes back to sleep.


class QueueMessage(NamedTuple):
    id: str
    receipt: str
    body: str
    sent_at: Micros
    retrying: bool  # it came from the retry queue


class WakeUp(msgspec.Struct, omit_defaults=True):
    alert_id: Annotated[str, msgspec.Meta(pattern=r"\A\w{1,64}\Z")]
    sequence: Annotated[int, msgspec.Meta(ge=1, lt=10**18)]
    source: str = ""
    trigger_name: str = ""
    after: str | None = None  # the outbox's stamp, if this was sent to become its holder


class _Envelope(msgspec.Struct):
    """What EventBridge puts around an event. Our own messages take the same shape."""

    detail: WakeUp


class Unsent(Exception):
    """SQS refused one entry of a batch."""


def wake_up(message: QueueMessage) -> WakeUp | None:
    try:
        return msgspec.json.decode(message.body, type=_Envelope).detail
    except (msgspec.DecodeError, RecursionError):
        return None


def wake(wake_ups: Sequence[WakeUp], queue: str) -> None:
    for result in _send(queue, [(each, 0) for each in wake_ups]):
        if isinstance(result, Unsent):
            raise result


def wake_later(wake_ups: Sequence[tuple[WakeUp, Micros]]) -> list[str | Unsent]:
    """Put each on the retry queue, for that much later. Gives the ids of the messages."""
    return _send(settings().retry_queue, wake_ups)


def postpone(waits: Mapping[QueueMessage, Micros]) -> None:
    """If this fails for a message, it comes back at the end of its visibility timeout."""
    for queue, retrying in (settings().delivery_queue, False), (settings().retry_queue, True):
        entries = [
            {"Id": str(n), "ReceiptHandle": message.receipt, "VisibilityTimeout": _seconds(wait)}
            for n, (message, wait) in enumerate(waits.items())
            if message.retrying == retrying
        ]
        for chunk in chunks(entries, 10):
            clients.client("sqs").change_message_visibility_batch(QueueUrl=queue, Entries=chunk)


def dead_letter(document: dict[str, Any]) -> None:
    # As ASCII, because SQS takes only the characters that XML allows.
    body = json.dumps(document, separators=(",", ":"))
    clients.client("sqs").send_message(QueueUrl=settings().dead_letter_queue, MessageBody=body)


def _send(queue: str, wake_ups: Sequence[tuple[WakeUp, Micros]]) -> list[str | Unsent]:
    entries = [
        {
            "Id": str(n),
            "MessageBody": msgspec.json.encode(_Envelope(each)).decode(),
            "DelaySeconds": _seconds(wait),
        }
        for n, (each, wait) in enumerate(wake_ups)
    ]
    results: dict[object, str | Unsent] = {}
    for chunk in chunks(entries, 10):
        reply = clients.client("sqs").send_message_batch(QueueUrl=queue, Entries=chunk)
        results |= {entry["Id"]: entry["MessageId"] for entry in reply.get("Successful", [])}
        results |= {entry["Id"]: Unsent(entry["Code"]) for entry in reply.get("Failed", [])}
    return [results[entry["Id"]] for entry in entries]


def _seconds(wait: Micros) -> int:
    return min(max(math.ceil(wait / clock.SECOND), 0), _LONGEST_WAIT)
