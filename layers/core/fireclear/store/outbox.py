"""How far each alert's deliveries have got."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from fireclear.backends.table import Action, Check, ItemKey, Put
from fireclear.clock import Micros
from fireclear.model.destinations import Destination
from fireclear.model.mutes import Mute
from fireclear.store import dead_letters, destinations, history, mutes
from fireclear.store.history import EventKey, StoredEvent
from fireclear.store.items import Items, Write, keyed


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


class OutboxChange(NamedTuple):
    """Refused unless the stored outbox is the version before `box`."""

    alert_id: str
    box: Outbox
    events: Sequence[StoredEvent]  # those whose records have changed


class DeliveryState(NamedTuple):
    outboxes: dict[str, Outbox]
    events: dict[EventKey, StoredEvent]
    destinations: dict[str, Destination]
    mutes: list[Mute]


class Outboxes:
    def __init__(self, items: Items) -> None:
        self._items = items

    def get_each(self, alert_ids: Sequence[str]) -> list[Outbox]:
        return list(map(self.read(alert_ids).outboxes.__getitem__, alert_ids))

    def read(
        self,
        alert_ids: Iterable[str],
        events: Iterable[EventKey] = (),
        destination_ids: Iterable[str] = (),
    ) -> DeliveryState:
        """All that a batch of deliveries needs, in one request."""
        boxes = {id: _key(id) for id in alert_ids}
        named = {each: history.key(*each) for each in events}
        wanted = {id: destinations.key(id) for id in destination_ids}
        items = self._items.get_many(
            [mutes.KEY, *boxes.values(), *named.values(), *wanted.values()]
        )
        return DeliveryState(
            {
                id: msgspec.json.decode(items.get(key, {}).get("body", "{}"), type=Outbox)
                for id, key in boxes.items()
            },
            {each: history.from_item(items[key]) for each, key in named.items() if key in items},
            {id: destinations.from_item(items[key]) for id, key in wanted.items() if key in items},
            mutes.from_item(items.get(mutes.KEY), self._items.now()),
        )

    def write_each(self, changes: Sequence[OutboxChange]) -> list[bool]:
        """Whether each was made."""
        return self._items.write_each([self._write(*change) for change in changes])

    def _write(self, alert_id: str, box: Outbox, events: Sequence[StoredEvent]) -> Write:
        items = self._items
        item = keyed(_key(alert_id), version=box.version, body=msgspec.json.encode(box).decode())
        if box.finished:
            # A replay needs the outbox to tell whether an event is superseded, so it outlasts them.
            item["expires"] = items.expiry(items.history_days + 7)
        actions: list[Action] = [Put(item, [Check("version", "=", box.version - 1, True)])]
        for each in events:
            # Put the whole item: updating one that had just expired would leave half of it.
            actions.append(Put(history.to_item(items, each)))
            if each.record.outcome == "dead_lettered":
                actions.append(dead_letters.adding(items, each))
            elif each.record.replay and not each.pending:
                actions.append(dead_letters.removing(each))
        return Write(actions, sum(len(each.body) for each in events))


def _key(alert_id: str) -> ItemKey:
    return f"outbox#{alert_id}", "outbox"
