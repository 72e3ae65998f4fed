"""A test event. It takes the real queue and worker, which may be in a network of their own."""

import time
from typing import Any
from uuid import uuid4

import msgspec

from fireclear import clock
from fireclear.delivery.outcomes import outcome
from fireclear.errors import Conflict
from fireclear.model import events
from fireclear.model.events import Event, EventType
from fireclear.model.triggers import Trigger
from fireclear.settings import settings
from fireclear.store import destinations, queues, table
from fireclear.store.history import event_key
from fireclear.store.queues import WakeUp


def send(trigger: Trigger, key: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Send a FIRE for a made-up row, once. Gives the event, with its `delivery`."""
    destination = destinations.get(trigger.destination_id) if trigger.destination_id else None
    if not destination:
        raise Conflict(f"the trigger '{trigger.name}' has no webhook or destination to test")
    alert_id = uuid4().hex
    # PagerDuty would keep the incident open for ever.
    kinds: list[EventType] = ["FIRE", "CLEAR"] if destination.format == "pagerduty" else ["FIRE"]
    items: list[table.Item] = []
    for sequence, event_type in enumerate(kinds, 1):
        event = Event(
            event_id=events.event_id(alert_id, sequence),
            event_type=event_type,
            trigger_name=trigger.name,
            timestamp=clock.iso(clock.now()),
            data=data,
            source=trigger.source,
            key=key,
            alert_id=alert_id,
            sequence=sequence,
            reason="condition",
            trigger_revision=trigger.revision,
            labels=trigger.labels,
            test=True,
        )
        body = events.encode(event)
        pk, sk = event_key(alert_id, sequence)
        item = {"pk": pk, "sk": sk, "body": body.decode(), "previous": sequence - 1, "test": True}
        item |= {"trigger": trigger.id, "destination": destination.id, "expires": table.expiry(1)}
        items.append(item)
    table.write(*map(table.put, items))
    queues.wake([WakeUp(alert_id, len(items))], settings().delivery_queue)

    deadline, pause = time.monotonic() + settings().webhook_seconds + 5, 0.01
    while True:
        fire = table.get(event_key(alert_id, 1)) or items[0]
        delivery = outcome(fire)
        if delivery["outcome"] != "pending" or time.monotonic() > deadline:
            return {**msgspec.json.decode(fire["body"]), "delivery": delivery}
        time.sleep(pause := min(pause * 1.5, 0.25))
