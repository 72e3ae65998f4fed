"""A worker's claim on one alert's outbox: who may send, and which message must stay alive.

An alert with unsettled events always has a live message. A message is deleted only once its event
is settled, or once the outbox says that the holder answers for it. A new holder is sent before it
is named, and the holder is let go only by the write that settles all that it answers for.
"""

from copy import copy
from secrets import token_hex

from fireclear import clock
from fireclear.clock import Micros
from fireclear.delivery.together import Caller
from fireclear.runtime import Runtime
from fireclear.store.history import StoredEvent
from fireclear.store.outbox import Outbox, OutboxChange
from fireclear.store.queues import QueueMessage, WakeUp

_ABANDONED = 15 * 60 * clock.SECOND  # a holder this late was lost, as when a queue is purged
_RENEWAL = 10 * clock.DAY  # SQS drops a message after 14 days


class Overtaken(Exception):
    """Someone else wrote first. The claim now has what they wrote, and must be taken again."""


class Claim:
    def __init__(
        self,
        runtime: Runtime,
        caller: Caller,
        alert_id: str,
        stored: Outbox,
        messages: dict[QueueMessage, WakeUp],
    ) -> None:
        self._caller, self.alert_id, self._messages = caller, alert_id, messages
        self._store, self._now = runtime.store, runtime.now
        self._stored, self.box = stored, copy(stored)
        self._changed: dict[int, StoredEvent] = {}
        self.kept: dict[QueueMessage, Micros] = {}  # the messages not to delete, and their waits

    def take(self, wanted: int, muted: int) -> bool:
        """Whether this worker is to deliver. If not, the messages have been provided for."""
        box, now = self.box, self._now()
        mine = next((message for message in self._messages if message.id == box.holder), None)
        abandoned = now > box.until + _ABANDONED
        about_to_be_named = any(each.after == box.stamp for each in self._messages.values())
        if about_to_be_named and box.holder and not (mine or abandoned):
            self.kept = dict.fromkeys(self._messages, clock.SECOND)
            return False
        if not mine and box.settled >= wanted and not box.rewind:
            return False
        box.wanted, box.muted = max(box.wanted, wanted), max(box.muted, muted)
        if mine:
            free = not box.claimed or now > box.until
        else:
            free = not box.holder or abandoned or (bool(box.rewind) and not box.claimed)
        if free:
            self._message = mine or next(iter(self._messages))
            box.holder, box.claimed = self._message.id, False
            return True
        if box != self._stored and not self._write():
            raise self._overtaken(self._latest())
        if mine:
            self.kept = {mine: box.until - now}
        return False

    @property
    def age(self) -> Micros:
        """How long the holder has been waiting."""
        return self._now() - self._message.sent_at

    def note(self, delivery: StoredEvent) -> None:
        """Its record goes out with the next save."""
        self._changed[delivery.sequence] = delivery

    def save(self, successor: str | None = None) -> None:
        box, before = self.box, self._stored.stamp
        box.stamp = token_hex(8)
        while True:
            box.holder = "" if box.finished else successor or self._message.id
            if self._write():
                return
            latest = self._latest()
            if latest.stamp == box.stamp:  # the request was repeated, and refused its own result
                self._adopt(latest)
                return
            if latest.stamp != before:
                raise self._overtaken(latest)
            self._stored = latest
            box.wanted, box.muted = max(box.wanted, latest.wanted), max(box.muted, latest.muted)
            box.rewind = latest.rewind

    def rest(self, sequence: int, until: Micros, look_again: Micros) -> None:
        """Leave the alert to a message on the retry queue, which comes back at `look_again`."""
        self.box.until, now = until, self._now()
        if self._message.queue == "retry" and self.age < _RENEWAL:
            if self._changed or self.box != self._stored:
                self.save()
            self.kept = {self._message: look_again - self._now()}
        else:
            wake_up = WakeUp(self.alert_id, sequence, after=self._stored.stamp)
            self.save(
                self._caller.ask(self._store.wake_ups.send_later, (wake_up, look_again - now))
            )

    def _write(self) -> bool:
        self.box.version = self._stored.version + 1
        write = OutboxChange(self.alert_id, self.box, list(self._changed.values()))
        if not self._caller.ask(self._store.outboxes.write_each, write):
            return False
        self._stored = copy(self.box)
        self._changed.clear()
        return True

    def _latest(self) -> Outbox:
        return self._caller.ask(self._store.outboxes.get_each, self.alert_id)

    def _adopt(self, latest: Outbox) -> None:
        self._stored, self.box = latest, copy(latest)
        self._changed.clear()

    def _overtaken(self, latest: Outbox) -> Overtaken:
        self._adopt(latest)
        return Overtaken()
