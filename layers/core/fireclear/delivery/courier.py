"""Delivers one alert's events in order, for as long as the receiver and the time allow."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from fireclear import clock
from fireclear.clock import Micros
from fireclear.delivery import formats, pacing, retries, webhook
from fireclear.delivery.claim import Claim, Overtaken
from fireclear.delivery.together import Caller
from fireclear.model.destinations import Destination
from fireclear.model.mutes import Mute
from fireclear.runtime import Runtime
from fireclear.settings import Settings
from fireclear.store.history import DeliveryRecord, Outcome, StoredEvent

log = logging.getLogger(__name__)

_RUN = 9  # events sent under one claim; after a crash, so many can be repeated
_RUN_BYTES = 300_000
_MOST_READ = 10 * _RUN
# Deleting a mute tells no one, so a held alert looks again: soon at first, and then less often.
_MUTE_CHECKS = clock.SECOND, 15 * clock.SECOND
_PACE_CHECK = 60 * clock.SECOND  # in case `max_per_minute` was raised


def claim_length(settings: Settings) -> Micros:
    """One attempt, a little time in which to start more, and a margin for clocks that differ."""
    return int(1.4 * settings.webhook_seconds * clock.SECOND)


@dataclass
class Courier:
    runtime: Runtime
    caller: Caller
    claim: Claim
    woken: list[StoredEvent]  # the events that the messages name, in order
    mutes: list[Mute]
    destinations: dict[str, Destination]  # those read for the whole batch
    slots: Callable[[list[pacing.Ask]], Sequence[pacing.Slot]]
    stop_at: Micros  # no turn but the first starts after this
    counts: Counter[str]

    def run(self) -> None:
        wanted = max((each.sequence for each in self.woken), default=0)
        muted = max((each.sequence for each in self.woken if self._covered_until(each)), default=0)
        known = self.woken
        while True:
            try:
                if self.claim.take(wanted, muted):
                    self._deliver(known)
                return
            except Overtaken:
                known = []

    def _deliver(self, known: list[StoredEvent]) -> None:
        self._ahead: list[StoredEvent] = []  # the events after `settled`, with none missing
        for delivery in known:
            if delivery.previous <= self._last_read() < delivery.sequence:
                self._ahead.append(delivery)
        while self._turn():
            self.claim.save()
            box = self.claim.box
            if box.finished:
                return
            if self.runtime.now() > self.stop_at:
                now = self.runtime.now()
                self.claim.rest(box.wanted, now, now)
                return

    def _turn(self) -> bool:
        """Settle some events. Returns False if, instead, it has left the alert to wait."""
        self._read_ahead()
        box, now = self.claim.box, self.runtime.now()
        box.until = now
        if not (self._ahead and self._ahead[0].pending):
            return True
        first = self._ahead[0]
        record = first.record
        if record.replay == "ordered" and first.sequence < box.delivered:
            self._settle(
                "superseded", "a later event of this alert was delivered, or may have been"
            )
            return True
        if self._recovered_while_muted():
            self._settle("muted")
            if first.sequence > box.tried:  # or else the receiver may be showing it
                self._settle("muted")
            return True
        if until := self._muted_until(first):
            return self._wait_for_mute(until)
        if record.waiting_for == "retry" and record.due > now:
            return self._wait(record.due)
        if first.destination not in self.destinations:
            self.destinations |= self.runtime.store.destinations.get_many([first.destination])
        if not (destination := self.destinations.get(first.destination)):
            self._give_up("its destination was deleted")
            return True
        return (
            self._pace(destination) if destination.max_per_minute else self._send(destination, now)
        )

    def _pace(self, destination: Destination) -> bool:
        first, now, rate = self._ahead[0], self.runtime.now(), destination.max_per_minute
        record = first.record
        in_line = record.waiting_for == "pace" and record.paced_at == rate
        if not in_line or record.due <= now:
            at, granted = self.caller.ask(self.slots, pacing.Ask(destination, waited=in_line))
            if granted:
                return self._send(destination, at)
            record.waiting_for, record.due, record.paced_at = "pace", at, rate
            self.claim.note(first)
        return self._wait(record.due, look_again=min(record.due, now + _PACE_CHECK))

    def _read_ahead(self) -> None:
        """Pass over what needs no sending. A FIRE's fate can depend on the next, so have two."""
        box = self.claim.box
        if box.rewind:
            box.wanted = max(box.wanted, box.settled)
            box.settled, box.rewind, self._ahead = min(box.settled, box.rewind - 1), 0, []
            box.spent = box.spent_through = 0
        while self._ahead and not self._ahead[0].pending:
            box.settled = self._ahead.pop(0).sequence
        if len(self._ahead) < 2 and (last := self._last_read()) < box.wanted:
            limit = _MOST_READ if self.counts else _RUN  # few, until the line is seen to move
            self._ahead += self.runtime.store.history.following(
                self.claim.alert_id, last, box.wanted, limit
            )
            if not self._ahead:
                box.settled = box.wanted

    def _last_read(self) -> int:
        return self._ahead[-1].sequence if self._ahead else self.claim.box.settled

    def _send(self, destination: Destination, start: Micros) -> bool:
        alone = destination.max_per_minute or self._ahead[0].record.replay
        run = self._ahead[:1] if alone else self._run()
        bodies = [formats.body(self.runtime.store, destination, delivery) for delivery in run]
        box = self.claim.box
        # If we never report back, whoever comes next must assume that all of these arrived.
        tried, delivered, last = box.tried, box.delivered, run[-1].sequence
        box.tried, box.delivered = max(tried, last), max(delivered, last)
        box.claimed, box.until = (
            True,
            max(start, self.runtime.now()) + claim_length(self.runtime.settings),
        )
        self.claim.save()

        box = self.claim.box
        box.claimed, box.tried, box.delivered = False, tried, delivered
        # An attempt that starts later than this could outlast the claim.
        last_start = box.until - int(1.1 * self.runtime.settings.webhook_seconds * clock.SECOND)
        if start > self.runtime.now():
            time.sleep(max(start - self.runtime.now(), 0) / clock.SECOND)
        for delivery, body in zip(run, bodies, strict=True):
            if self.runtime.now() > last_start:
                break
            attempt, retry_after = webhook.post(
                self.runtime.settings, destination, delivery.event.event_id, body
            )
            box.tried = max(box.tried, delivery.sequence)
            delivery.record.add(attempt)
            if attempt.error:
                return self._failed(destination, retry_after)
            box.delivered = max(box.delivered, delivery.sequence)
            box.spent = box.spent_through = 0
            self._settle("delivered")
        return True

    def _run(self) -> list[StoredEvent]:
        """The first event, and those behind it about which there is nothing to decide."""
        run = self._ahead[:1]
        for delivery in self._ahead[1:_RUN]:
            held = delivery.sequence <= self.claim.box.muted or self._muted_until(delivery)
            plain = delivery.pending and delivery.record == DeliveryRecord()
            size = sum(len(each.body) for each in [*run, delivery])
            if held or not plain or delivery.destination != run[0].destination or size > _RUN_BYTES:
                break
            run.append(delivery)
        return run

    def _failed(self, destination: Destination, retry_after: Micros) -> bool:
        box, first = self.claim.box, self._ahead[0]
        record, attempt = first.record, first.record.attempts[-1]
        self.counts["failed_attempt"] += 1
        log.info("webhook %s failed: %s", first.event.event_id, attempt.error)
        if first.sequence > box.spent_through:
            box.spent, box.spent_through = 0, box.wanted
        # Only attempts and the waits between them count, so pacing and mutes use up nothing.
        box.spent += attempt.took
        left = clock.duration(destination.retry_for) - box.spent
        wait = retries.wait(record.failures, retry_after, left)
        if first.event.test or attempt.status == 410:
            self._give_up(str(attempt.error))
        elif wait is None:
            self._give_up(f"{attempt.error}; gave up, as retry_for is {destination.retry_for}")
        else:
            box.spent += wait
            record.waiting_for, record.due = "retry", self.runtime.now() + wait
            self.claim.note(first)
            return self._wait(record.due)
        return True

    def _give_up(self, cause: str) -> None:
        first = self._ahead[0]
        if first.event.test:
            self._settle("failed", cause)
            return
        self.runtime.store.dead_letters.enqueue(msgspec.json.decode(first.body) | {"cause": cause})
        log.warning("event %s is a dead letter: %s", first.event.event_id, cause)
        self._settle("dead_lettered", cause)

    def _settle(self, outcome: Outcome, cause: str | None = None) -> None:
        first = self._ahead.pop(0)
        record = first.record
        record.outcome, record.cause, record.waiting_for, record.due = outcome, cause, None, 0
        self.claim.box.settled = first.sequence
        self.claim.note(first)
        self.counts[outcome] += 1

    def _wait(self, until: Micros, look_again: Micros | None = None) -> bool:
        self.claim.rest(self._ahead[0].sequence, until, look_again or until)
        return False

    def _wait_for_mute(self, until: Micros) -> bool:
        first, now = self._ahead[0], self.runtime.now()
        if (first.record.waiting_for, first.record.due) != ("mute", until):
            first.record.waiting_for, first.record.due = "mute", until
            self.claim.note(first)
        soonest, latest = _MUTE_CHECKS
        pause = min(max(self.claim.age // 4, soonest), latest)
        return self._wait(until, look_again=min(until, now + pause))

    def _recovered_while_muted(self) -> bool:
        first, *rest = self._ahead[:2]
        if not (rest and rest[0].pending and rest[0].event.event_type == "CLEAR"):
            return False
        # A breach that outlasted the mute is sent, even if it ended before we looked again.
        came_and_went = _can_be_muted(first) and rest[0].sequence <= self.claim.box.muted
        return came_and_went or bool(self._muted_until(first))

    def _muted_until(self, delivery: StoredEvent) -> Micros:
        """0 if no mute holds it back."""
        return self._covered_until(delivery) if _can_be_muted(delivery) else 0

    def _covered_until(self, delivery: StoredEvent) -> Micros:
        if not self.mutes:
            return 0
        event = delivery.event
        ends = [
            m.until for m in self.mutes if m.covers(event.source, event.trigger_name, event.labels)
        ]
        return max((end for end in ends if end > self.runtime.now()), default=0)


def _can_be_muted(delivery: StoredEvent) -> bool:
    """Someone asked for a test or a replay on purpose."""
    asked_for = delivery.event.test or delivery.record.replay
    return delivery.pending and delivery.event.event_type == "FIRE" and not asked_for
