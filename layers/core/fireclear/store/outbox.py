"""How far each alert's deliveries have got: one item for the alert, and a record on each event."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import msgspec

from fireclear.clock import Micros
from fireclear.model.events import Event
from fireclear.settings import settings
from fireclear.store import dead_letters, table
from fireclear.store.history import event_key
from fireclear.store.table import Action, Item, ItemKey

Outcome = Literal["pending", "delivered", "dead_lettered", "muted", "superseded", "failed"]

_KEPT_ATTEMPTS = 20


class Outbox(msgspec.Struct, omit_defaults=True):
    """While events are unsettled, one SQS message, the holder, answers for them."""

    version: int = 0  # every write is conditional on it
    # Written by the holder's worker.
    stamp: str = ""  # new with each of its writes
    holder: str = ""
    claimed: bool = False  # a worker may be sending
    until: Micros = 0  # when the claim, or the wait, ends
    settled: int = 0  # this sequence and all before it have an outcome
    delivered: int = 0  # the highest that a receiver accepted, or may have under a lost claim
    tried: int = 0  # the highest that may have reached a receiver
    spent: Micros = 0  # how much of `retry_for` is used up...
    spent_through: int = 0  # ...for the events up to here, which have waited it out together
    # Written by anyone.
    wanted: int = 0  # the holder lives until this is settled
    muted: int = 0  # the last event that was seen during a mute
    rewind: int = 0  # the first event that is to be replayed

    @property
    def finished(self) -> bool:
        return self.settled >= self.wanted and not self.rewind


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


class Delivery:
    """An event's item, with its record."""

    def __init__(self, item: Item) -> None:
        self.item = item
        self.body: bytes = item["body"].encode()
        self.size = len(self.body)
        self.event = msgspec.json.decode(self.body, type=Event)
        self.record = msgspec.json.decode(item.get("delivery", "{}"), type=DeliveryRecord)
        self.sequence = self.event.sequence
        self.destination: str = item.get("destination", "")
        self.is_test: bool = item.get("test", False)

    @property
    def pending(self) -> bool:
        return bool(self.destination) and self.record.outcome == "pending"

    def save(self) -> Iterator[Action]:
        outcome, record = self.record.outcome, msgspec.json.encode(self.record).decode()
        expires = table.expiry(settings().history_days)
        # The whole item, which DynamoDB charges for anyway: an update of one that had just
        # expired would leave a record with no event.
        changes = {"delivery": record, "expires": None if self.pending else expires}
        yield table.put(self.item | changes)
        if outcome == "dead_lettered":
            yield dead_letters.add(self.item, expires)
        elif self.record.replay and not self.pending:
            yield dead_letters.remove(self.item)


class Write(NamedTuple):
    actions: list[Action]
    size: int


def key(alert_id: str) -> ItemKey:
    return f"outbox#{alert_id}", "outbox"


def from_item(item: Item | None) -> Outbox:
    return msgspec.json.decode(item["body"], type=Outbox) if item else Outbox()


def write(alert_id: str, box: Outbox, changed: Sequence[Delivery]) -> Write:
    """Refused unless the stored outbox is the version before this one."""
    pk, sk = key(alert_id)
    item = {"pk": pk, "sk": sk, "version": box.version, "body": msgspec.json.encode(box).decode()}
    if box.finished:
        # It must outlast its events, or they could not be told to be superseded.
        item["expires"] = table.expiry(settings().history_days + 7)
    when = "attribute_not_exists(#pk) OR #version = :before"
    actions = [table.put(item, when, before=box.version - 1)]
    actions += [action for delivery in changed for action in delivery.save()]
    return Write(actions, sum(delivery.size for delivery in changed))


def write_each(writes: Sequence[Write]) -> list[bool]:
    """Whether each was made. They share transactions, but are refused one by one."""
    refused: set[int] = set()
    for group in _transactions(writes):
        while group := [n for n in group if n not in refused]:
            try:
                table.write(*(action for n in group for action in writes[n].actions))
                break
            except table.Refused as refusal:
                owners = [n for n in group for _ in writes[n].actions]
                refused.update(owners[place] for place in refusal.places)
    return [n not in refused for n in range(len(writes))]


def _transactions(writes: Sequence[Write]) -> Iterator[list[int]]:
    group: list[int] = []
    actions = size = 0
    for n, each in enumerate(writes):
        if actions + len(each.actions) > table.MAX_ACTIONS or size + each.size > table.MAX_BYTES:
            yield group
            group, actions, size = [], 0, 0
        group.append(n)
        actions, size = actions + len(each.actions), size + each.size
    yield group


def following(alert_id: str, after: int, through: int, limit: int) -> list[Delivery]:
    partition, low = event_key(alert_id, after + 1)
    items = table.query(partition, low, table.ordered(through), page_size=limit)
    return [Delivery(item) for item in islice(items, limit)]
