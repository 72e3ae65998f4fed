"""A record for each event: its place in history, and what became of its delivery."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

import msgspec

from fireclear.backends.table import Item, ItemKey, Put
from fireclear.clock import SECOND, Micros
from fireclear.model import events
from fireclear.model.events import Event
from fireclear.store.items import Items, keyed, ordered, shard, shards
from fireclear.store.journal_entries import StateChange

EventKey = tuple[str, int]  # its alert's id, and its sequence
Outcome = Literal["pending", "delivered", "dead_lettered", "muted", "superseded", "failed"]

_KEPT_ATTEMPTS = 20


class Attempt(msgspec.Struct, frozen=True):
    at: Micros
    took: Micros
    status: int | None
    error: str | None  # None if it was accepted


class DeliveryRecord(msgspec.Struct, omit_defaults=True):
    outcome: Outcome = "pending"
    cause: str | None = None
    attempts: list[Attempt] = []
    attempt_count: int = 0
    failures: int = 0  # since it was queued or replayed
    waiting_for: Literal["retry", "pace", "mute"] | None = None
    due: Micros = 0
    paced_at: int | None = None  # the `max_per_minute` by which `due` was set
    replay: Literal["ordered", "forced"] | None = None

    def add(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        del self.attempts[1 : 1 - _KEPT_ATTEMPTS]  # keep the first and the latest
        self.attempt_count += 1
        self.failures += attempt.error is not None


class Listing(msgspec.Struct, frozen=True):
    """Where an event is listed: its partition in each index, and its place there."""

    by_source: str | None = None
    by_trigger: str | None = None
    place: str | None = None


class StoredEvent(msgspec.Struct):
    event: Event
    body: bytes  # the event, exactly as it is sent
    previous: int  # the sequence of its alert's event before this one, or 0
    trigger_id: str
    destination: str  # its id, or empty if the event is for the bus only
    record: DeliveryRecord
    listing: Listing

    @property
    def sequence(self) -> int:
        return self.event.sequence

    @property
    def key(self) -> EventKey:
        return self.event.alert_id, self.event.sequence

    @property
    def pending(self) -> bool:
        return bool(self.destination) and self.record.outcome == "pending"


class History:
    def __init__(self, items: Items) -> None:
        self._items = items

    def get_many(self, keys: Iterable[EventKey]) -> dict[EventKey, StoredEvent]:
        found = map(from_item, self._items.get_many(key(*each) for each in keys).values())
        return {each.key: each for each in found}

    def following(self, alert_id: str, after: int, through: int, limit: int) -> list[StoredEvent]:
        """An alert's next events, in order."""
        partition, low = key(alert_id, after + 1)
        items = self._items.query(partition, low, ordered(through), page_size=limit)
        return list(map(from_item, islice(items, limit)))

    def page(
        self,
        sources: Sequence[str],
        trigger_name: str | None,
        since: Micros | None,
        until: Micros | None,
        limit: int,
        cursor: str | None,
        backwards: bool,
    ) -> tuple[list[StoredEvent], str | None]:
        """Events from `since` up to, but not at, `until`, by the source's clock."""
        suffix = f"#{trigger_name}" if trigger_name else ""
        items, following = self._items.page(
            [partition for source in sources for partition in shards(f"events#{source}{suffix}")],
            limit,
            cursor,
            low=ordered(max(since or 0, 0)),
            high="~" if until is None else ordered(max(until, 0)),
            index="by_trigger" if trigger_name else "by_source",
            backwards=backwards,
        )
        now = self._items.now() // SECOND
        return [from_item(item) for item in items if item.get("expires", now) >= now], following

    def add_tests(self, tests: Sequence[Event], trigger_id: str, destination: str) -> None:
        """Test events are delivered like any others, but are listed nowhere."""
        shared = {
            "trigger": trigger_id,
            "destination": destination,
            "expires": self._items.expiry(1),
        }
        puts = []
        for each in tests:
            body = events.encode(each).decode()
            item = keyed(key(each.alert_id, each.sequence), body=body, previous=each.sequence - 1)
            puts.append(Put(item | shared))
        self._items.write(*puts)


def key(alert_id: str, sequence: int) -> ItemKey:
    return f"event#{alert_id}", ordered(sequence)


def new_item(
    items: Items, source: str, change: StateChange, previous: int, destination: str | None
) -> Item:
    state = change.record
    number = shard(state.alert_id)
    return keyed(
        key(state.alert_id, change.sequence),
        body=change.body.decode(),
        previous=previous,
        trigger=state.trigger_id,
        destination=destination,
        by_source=f"events#{source}#{number}",
        by_trigger=f"events#{source}#{state.trigger_name}#{number}",
        place=f"{ordered(state.time)}#{ordered(change.sequence)}#{source}",
        # An event that is still to be delivered must not expire.
        expires=None if destination else items.expiry(items.history_days),
    )


def to_item(items: Items, stored: StoredEvent) -> Item:
    return keyed(
        key(*stored.key),
        body=stored.body.decode(),
        previous=stored.previous,
        trigger=stored.trigger_id,
        destination=stored.destination,
        delivery=msgspec.json.encode(stored.record).decode(),
        expires=None if stored.pending else items.expiry(items.history_days),
        **msgspec.structs.asdict(stored.listing),
    )


def from_item(item: Item) -> StoredEvent:
    body = item["body"].encode()
    return StoredEvent(
        event=msgspec.json.decode(body, type=Event),
        body=body,
        previous=item["previous"],
        trigger_id=item.get("trigger", ""),
        destination=item.get("destination", ""),
        record=msgspec.json.decode(item.get("delivery", "{}"), type=DeliveryRecord),
        listing=msgspec.convert(item, Listing),
    )
