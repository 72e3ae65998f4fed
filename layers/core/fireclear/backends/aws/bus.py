"""The only code that knows EventBridge."""

import random
import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from fireclear.backends.aws import clients
from fireclear.model.events import Event, EventType
from fireclear.settings import settings

_MAX_ENTRIES, _MAX_BYTES = 10, 900_000  # a request must stay under 1 MB
_ATTEMPTS = 5
_UNREADABLE = {"MalformedDetail", "InvalidArgument"}

BusEntry = dict[str, str]


class Unpublished(Exception):
    pass


def check() -> None:
    """EventBridge accepts events for a bus that does not exist, and drops them."""
    clients.client("events").describe_event_bus(Name=settings().bus)


def publish(events: Iterable[tuple[EventType, bytes]]) -> None:
    """Returns once the bus has taken every event. It may have taken some if this raises."""
    for entries in _requests(events):
        for attempt in range(_ATTEMPTS):
            results = clients.client("events").put_events(Entries=entries)["Entries"]
            failed = [pair for pair in zip(entries, results, strict=True) if "ErrorCode" in pair[1]]
            if not failed:
                break
            entries = [_again(entry, result) for entry, result in failed]
            time.sleep(random.uniform(0, 0.05 * 2**attempt))
        else:
            raise Unpublished(f"EventBridge answered {failed[0][1]['ErrorCode']}")


def _requests(events: Iterable[tuple[EventType, bytes]]) -> Iterator[list[BusEntry]]:
    entries: list[BusEntry] = []
    size, common = 0, {"EventBusName": settings().bus, "Source": "fireclear"}
    for event_type, body in events:
        if len(entries) == _MAX_ENTRIES or size + len(body) > _MAX_BYTES:
            yield entries
            entries, size = [], 0
        entries.append(common | {"DetailType": event_type, "Detail": body.decode()})
        size += len(body)
    if entries:
        yield entries


def _again(entry: BusEntry, result: dict[str, Any]) -> BusEntry:
    """A row that the bus will never take is left out, so that its event still goes."""
    if result["ErrorCode"] not in _UNREADABLE:
        return entry
    event = msgspec.json.decode(entry["Detail"], type=Event)
    bare = msgspec.structs.replace(event, data={}, truncated=True)
    return entry | {"Detail": msgspec.json.encode(bare).decode()}
