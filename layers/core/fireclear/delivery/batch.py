"""One batch of SQS messages: a courier for each alert that they name."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from fireclear import clock
from fireclear.clock import Micros
from fireclear.delivery import pacing, together
from fireclear.delivery.claim import Claim
from fireclear.delivery.courier import Courier, claim_length
from fireclear.runtime import Runtime
from fireclear.store import queues
from fireclear.store.history import StoredEvent
from fireclear.store.queues import QueueMessage, WakeUp
from fireclear.store.store import Store

log = logging.getLogger(__name__)

_SHARE = 3 * clock.SECOND  # then a long line of events lets other alerts have the worker
_AFTER_AN_ERROR = 2 * clock.SECOND

# Where a trigger's events went last, so that its destination can be read along with them.
_last_destination: dict[tuple[str, str], str] = {}


class Result(NamedTuple):
    kept: list[QueueMessage]  # every other message is to be deleted
    counts: Counter[str]  # of each outcome, and of "failed_attempt" and "error"


def deliver(runtime: Runtime, messages: Sequence[QueueMessage], time_left: Micros) -> Result:
    store, spare = runtime.store, time_left - claim_length(runtime.settings) - 2 * pacing.NEAR
    stop_at = runtime.now() + min(_SHARE, spare)
    alerts: defaultdict[str, dict[QueueMessage, WakeUp]] = defaultdict(dict)
    jobs = []
    for message in messages:
        if wake_up := queues.wake_up(message):
            alerts[wake_up.alert_id][message] = wake_up
        else:
            jobs.append(partial(_set_aside, store, message))
    events = {
        alert_id: sorted({(alert_id, each.sequence) for each in group.values()})
        for alert_id, group in alerts.items()
    }
    guesses = [
        guess
        for group in alerts.values()
        for each in group.values()
        if (guess := _last_destination.get((each.source, each.trigger_name)))
    ]
    try:
        read = store.outboxes.read(alerts, chain.from_iterable(events.values()), guesses)
    except Exception:
        log.exception("could not read a batch of deliveries")
        return together.run([partial(_try_later, store, list(messages), Counter())])[0]
    slots = partial(pacing.slots, runtime)

    def carry(alert_id: str, caller: together.Caller) -> Result:
        counts: Counter[str] = Counter()
        try:
            found = [read.events[key] for key in events[alert_id] if key in read.events]
            if len(found) < len(events[alert_id]):
                log.warning("a message names an event of %s that is not in history", alert_id)
            woken = [each for each in found if each.destination]
            _remember_destinations(woken)
            claim = Claim(runtime, caller, alert_id, read.outboxes[alert_id], alerts[alert_id])
            Courier(
                runtime, caller, claim, woken, read.mutes, read.destinations, slots, stop_at, counts
            ).run()
        except Exception:
            log.exception("could not deliver the events of %s", alert_id)
            return _try_later(store, list(alerts[alert_id]), counts, caller)
        return _keep(store, claim.kept, counts, caller)

    results = together.run(jobs + [partial(carry, alert_id) for alert_id in alerts])
    kept = [message for result in results for message in result.kept]
    return Result(kept, sum((result.counts for result in results), Counter()))


def _remember_destinations(deliveries: list[StoredEvent]) -> None:
    if len(_last_destination) > 10_000:
        _last_destination.clear()
    for each in deliveries:
        _last_destination[each.event.source, each.event.trigger_name] = each.destination


def _set_aside(store: Store, message: QueueMessage, caller: together.Caller) -> Result:
    try:
        letter = {"cause": "not a fireclear event", "message": message.body[:50_000]}
        store.dead_letters.enqueue(letter)
    except Exception:
        log.exception("could not set aside the malformed message %s", message.id)
        return _try_later(store, [message], Counter(), caller)
    log.warning("message %s is not a fireclear event, and is now a dead letter", message.id)
    return Result([], Counter(dead_lettered=1))


def _try_later(
    store: Store, messages: list[QueueMessage], counts: Counter[str], caller: together.Caller
) -> Result:
    waits = dict.fromkeys(messages, _AFTER_AN_ERROR)
    return _keep(store, waits, counts + Counter(error=1), caller)


def _keep(
    store: Store, waits: dict[QueueMessage, Micros], counts: Counter[str], caller: together.Caller
) -> Result:
    if waits:
        caller.ask(_postpone, (store, waits))
    return Result(list(waits), counts)


def _postpone(asks: list[tuple[Store, dict[QueueMessage, Micros]]]) -> list[None]:
    try:
        asks[0][0].wake_ups.postpone({each: waits[each] for _, waits in asks for each in waits})
    except Exception as error:
        log.warning("some messages will wait for their visibility timeout: %s", error)
    return [None] * len(asks)
