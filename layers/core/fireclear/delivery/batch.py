"""One batch of SQS messages: a courier for each alert that they name."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from fireclear import clock
from fireclear.clock import Micros
from fireclear.delivery import pacing, together
from fireclear.delivery.claim import Claim
from fireclear.delivery.courier import Courier, claim_length
from fireclear.store import destinations, mutes, outbox, queues, table
from fireclear.store.history import event_key
from fireclear.store.outbox import Delivery
from fireclear.store.queues import QueueMessage, WakeUp

log = logging.getLogger(__name__)

_SHARE = 3 * clock.SECOND  # then a long line of events lets other alerts have the worker
_AFTER_AN_ERROR = 2 * clock.SECOND

# Where a trigger's events went last, so that its destination can be read along with them.
_last_destination: dict[tuple[str, str], str] = {}


class Result(NamedTuple):
    kept: list[QueueMessage]  # every other message is to be deleted
    counts: Counter[str]  # of each outcome, and of "failed_attempt" and "error"


def deliver(messages: Sequence[QueueMessage], time_left: Micros) -> Result:
    stop_at = clock.now() + min(_SHARE, time_left - claim_length() - 2 * pacing.NEAR)
    alerts: defaultdict[str, dict[QueueMessage, WakeUp]] = defaultdict(dict)
    jobs = []
    for message in messages:
        if wake_up := queues.wake_up(message):
            alerts[wake_up.alert_id][message] = wake_up
        else:
            jobs.append(partial(_set_aside, message))
    events = {
        alert_id: sorted({event_key(alert_id, each.sequence) for each in group.values()})
        for alert_id, group in alerts.items()
    }
    keys = [mutes.KEY, *map(outbox.key, alerts), *(key for each in events.values() for key in each)]
    keys += [
        destinations.key(guess)
        for group in alerts.values()
        for each in group.values()
        if (guess := _last_destination.get((each.source, each.trigger_name)))
    ]
    try:
        items = table.get_many(keys)
    except Exception:
        log.exception("could not read a batch of deliveries")
        return together.run([partial(_try_later, list(messages), Counter())])[0]
    in_force = mutes.from_item(items.get(mutes.KEY))

    def carry(alert_id: str, caller: together.Caller) -> Result:
        counts: Counter[str] = Counter()
        try:
            found = [items[key] for key in events[alert_id] if key in items]
            if len(found) < len(events[alert_id]):
                log.warning("a message names an event of %s that is not in history", alert_id)
            woken = [Delivery(item) for item in found if "destination" in item]
            _remember_destinations(woken)
            stored = outbox.from_item(items.get(outbox.key(alert_id)))
            claim = Claim(caller, alert_id, stored, alerts[alert_id])
            Courier(caller, claim, woken, in_force, items, stop_at, counts).run()
        except Exception:
            log.exception("could not deliver the events of %s", alert_id)
            return _try_later(list(alerts[alert_id]), counts, caller)
        return _keep(claim.kept, counts, caller)

    results = together.run(jobs + [partial(carry, alert_id) for alert_id in alerts])
    kept = [message for result in results for message in result.kept]
    return Result(kept, sum((result.counts for result in results), Counter()))


def _remember_destinations(deliveries: list[Delivery]) -> None:
    if len(_last_destination) > 10_000:
        _last_destination.clear()
    for each in deliveries:
        _last_destination[each.event.source, each.event.trigger_name] = each.destination


def _set_aside(message: QueueMessage, caller: together.Caller) -> Result:
    try:
        queues.dead_letter({"cause": "not a fireclear event", "message": message.body[:50_000]})
    except Exception:
        log.exception("could not set aside the malformed message %s", message.id)
        return _try_later([message], Counter(), caller)
    log.warning("message %s is not a fireclear event, and is now a dead letter", message.id)
    return Result([], Counter(dead_lettered=1))


def _try_later(
    messages: list[QueueMessage], counts: Counter[str], caller: together.Caller
) -> Result:
    return _keep(dict.fromkeys(messages, _AFTER_AN_ERROR), counts + Counter(error=1), caller)


def _keep(
    waits: dict[QueueMessage, Micros], counts: Counter[str], caller: together.Caller
) -> Result:
    if waits:
        caller.ask(_postpone, waits)
    return Result(list(waits), counts)


def _postpone(groups: list[dict[QueueMessage, Micros]]) -> list[None]:
    try:
        queues.postpone({message: wait for waits in groups for message, wait in waits.items()})
    except Exception as error:
        log.warning("some messages will wait for their visibility timeout: %s", error)
    return [None] * len(groups)
