"""One source inside the stream task: its messages and trigger changes go through its engine."""

import asyncio
import logging
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import Any, Literal

from fireclear import clock
from fireclear.chunks import chunks
from fireclear.engine.engine import Engine
from fireclear.engine.transitions import Transition
from fireclear.model.schema import Column, Schema, Type
from fireclear.model.triggers import Trigger
from fireclear.sources import messages
from fireclear.sources.messages import Cursor, Message
from fireclear.store.sources import SourceRecord
from fireclear.store.status import Status
from fireclear.store.store import Store
from fireclear.stream.committer import Committer
from fireclear.stream.ledger import Ledger
from fireclear.stream.retry import with_retries

log = logging.getLogger(__name__)

# Until a source has described itself, its engine only holds the alerts, for deletes to clear.
_UNDESCRIBED = Schema((Column("", Type.STRING),), key_width=1)
_SLICE = 1_000
_WAITING = "waiting for AWS"

Observer = Callable[["Runner", list[Transition]], None]


class Runner:
    def __init__(
        self, store: Store, source: SourceRecord, last: Status, observer: Observer
    ) -> None:
        self._store = store
        self.name, self.config = source.name, source.config
        self.status = Status(
            config=source.config.secret if source.config else None,
            last_change_at=last.last_change_at,
            last_gap_at=last.last_gap_at,
        )
        if last.config == self.status.config:
            self.status.schema = last.schema
            if last.status == "down":  # a restart does not end an outage
                self.status.status, self.status.error = "down", last.error
        self.cursor: Cursor[Any] | None = None
        self.triggers: dict[str, Trigger] = {}  # those in force, by id
        self.ledger = Ledger(self.name)
        self.lock = asyncio.Lock()
        self.recovered = self.closed = False
        self._observer = observer
        self._engine = Engine(_UNDESCRIBED)
        self._outage = self.status.error
        self._skew: str | None = None
        self._stuck_at: clock.Micros | None = None  # since when it has been waiting for AWS
        self._logged, self._read = source.changes, 0  # trigger changes
        self._waiting: dict[str, Trigger] = {}  # creates and edits, until the source is live
        self._revising: Generator[None, None, None] | None = None
        self._changes_wanted = asyncio.Event()

    @property
    def engine(self) -> Engine | None:
        return None if self._engine.schema is _UNDESCRIBED else self._engine

    async def run(self, term: int) -> None:
        """Recover, then commit and follow trigger changes until `close`. Raises Fenced."""
        recover = partial(Committer, self._store, self.name, term, self.lock)
        self.committer = await with_retries(recover, self._report)
        self.ledger = self.committer.ledger
        self._read = self.committer.change
        for trigger in await self._revisions(0, self._read):
            self._record_trigger(trigger)
        holding = self.triggers.keys() & {trigger_id for trigger_id, _ in self.ledger.records}
        self._engine = await self._new_engine(_UNDESCRIBED, holding)
        await self._read_changes()  # a deleted trigger must not see the replay
        if self.config:
            config = await with_retries(
                partial(self._store.sources.unseal, self.config), self._report
            )
            self.cursor = Cursor(self.name, config, self.committer.position)
            self.cursor.time = self.committer.time
        self.recovered = True
        self._observer(self, [])
        async with asyncio.TaskGroup() as tasks:
            changes = tasks.create_task(self._follow_changes())
            await self.committer.run(self._report)
            changes.cancel()

    def close(self) -> None:
        self.closed = True
        if self.recovered:
            self.committer.close()
        self._observer(self, [])

    def expect(self, changes: int) -> None:
        if changes > self._logged:
            self._logged = changes
            self._changes_wanted.set()

    async def connecting(self) -> None:
        async with self.lock:  # so that the cursor has stopped moving
            self._set_status("loading")
            self._observer(self, [])

    async def handle(self, message: Message) -> None:
        """If this fails or is cancelled, `run` fails too, and a new runner must recover."""
        async with self.committer.changing():
            match message:
                case messages.Steps(_, steps, position):
                    self._engine.steps(steps)
                    for step in reversed(steps):
                        if step.rows or step.deleted or step.truncated:
                            self.status.last_change_at = step.time
                            break
                    self._advance(position)
                case messages.Load():
                    await self._load(message)
                case messages.Described(_, schema):
                    await self._describe(schema)
                case messages.Live():
                    self._set_status("live")
                    self._changes_wanted.set()
                case messages.Down(_, reason):
                    self._set_status("down", reason)
                case messages.Notice(_, text):
                    self.status.error = text
                case messages.ClockSkew():
                    if self.status.error in (None, self._skew):
                        self.status.error = message.text
                    self._skew = message.text
                case messages.Retained(_, size):
                    self.status.retained_bytes = size
            await self._settle()

    def measure(self) -> None:
        self.status.rows = len(self._engine.rows)
        live, now = self.status.status == "live", clock.now()
        # The engine can keep up while its events go nowhere.
        reached = min(self._engine.now, self._stuck_at or now)
        self.status.lag = max(0, now - reached) if live else None
        errors = self.engine.errors if self.engine else {}
        named = (f"{self.triggers[id].name}: {errors[id]}" for id in errors if id in self.triggers)
        self.status.triggers_in_error, self.status.trigger_error = len(errors), next(named, None)

    async def _describe(self, schema: Schema) -> None:
        self._set_status("loading")
        if schema != self._engine.schema:
            self._engine = await self._new_engine(schema, self.triggers)
            self.status.schema = schema
            if self.cursor:
                self.cursor.has_rows = False

    async def _new_engine(self, schema: Schema, trigger_ids: Iterable[str]) -> Engine:
        in_force, remembered = [self.triggers[id] for id in trigger_ids], self.ledger.remembered()
        return await asyncio.to_thread(Engine, schema, in_force, remembered, self.committer.time)

    async def _load(self, load: messages.Load) -> None:
        self._stop_revising()
        if load.gap and self.committer.time and self.config:
            log.warning("Source %s had a gap, and was reconciled", self.name)
            self.status.last_gap_at = load.time
        for _ in self._engine.load(load.rows, load.time, load.gap, load.unread):
            await asyncio.sleep(0)
        self.status.last_change_at = self.status.last_change_at or load.time
        self._advance(load.position)
        if self.cursor:
            self.cursor.has_rows = True

    def _advance(self, position: str | None) -> None:
        self.committer.position, self.committer.time = position, self._engine.now
        if self.cursor:
            self.cursor.position, self.cursor.time = position, self._engine.now

    async def _settle(self) -> None:
        """Enter what the engine has decided, and tell the observers."""
        engine = self._engine
        transitions = engine.drain()
        for number, some in enumerate(chunks(transitions, _SLICE)):
            if number:
                await asyncio.sleep(0)
            self.ledger.enter(some, engine.codec)
        if engine.unfit:
            self.status.error, engine.unfit = engine.unfit, None
        self._observer(self, transitions)
        engine.touched.clear()

    def _set_status(self, status: Literal["loading", "live", "down"], why: str = "") -> None:
        if status != "live":
            self._stop_revising()
        if status == "down":
            if why != self._outage:
                log.warning("Source %s is down: %s", self.name, why)
            self.status.error = self._outage = why
        elif status == "live" and self._outage:
            if self.status.error == self._outage:
                self.status.error = None
            self._outage = None
        if status != "loading" or self.status.status != "down":  # down until it is live again
            self.status.status = status

    def _report(self, why: str | None) -> None:
        self._stuck_at = (self._stuck_at or clock.now()) if why else None
        if why:
            self.status.error = f"{_WAITING}: {why}"
        elif (self.status.error or "").startswith(_WAITING):
            self.status.error = self._outage

    async def _follow_changes(self) -> None:
        while True:
            self._changes_wanted.clear()
            await self._read_changes()
            if self._waiting and self.status.status == "live":
                await self._revise()
            await self._changes_wanted.wait()

    async def _read_changes(self) -> None:
        """Deleting and disabling take effect at once. A restart repeats them, harmlessly."""
        through = self._logged
        revisions = await self._revisions(self._read, through)
        async with self.committer.changing():
            for trigger in revisions:
                if not trigger.active:
                    self._waiting.pop(trigger.id, None)
                    self._engine.remove(trigger)
                    self._record_trigger(trigger)
                else:
                    self._waiting[trigger.id] = trigger
            self._read = max(self._read, through)
            if not self._waiting:
                self.committer.change = self._read
            await self._settle()

    async def _revise(self) -> None:
        """Scan in slices, between which the stream goes on. An outage or a load abandons it."""
        revising = self._revising = self._engine.revise(list(self._waiting.values()))
        while True:
            async with self.committer.changing():
                if self._revising is not revising:
                    return self._changes_wanted.set()
                if next(revising, True):
                    for trigger in self._waiting.values():
                        self._record_trigger(trigger)
                    self._waiting.clear()
                    self.committer.change = self._read
                    return await self._settle()
            await asyncio.sleep(0)

    def _stop_revising(self) -> None:
        if self._revising:
            self._revising.close()
            self._revising = None

    def _record_trigger(self, trigger: Trigger) -> None:
        if trigger.active:
            self.triggers[trigger.id] = trigger
        else:
            self.triggers.pop(trigger.id, None)

    async def _revisions(self, after: int, through: int) -> list[Trigger]:
        if through <= after:
            return []
        return await with_retries(
            partial(self._store.triggers.changes, self.name, after, through), self._report
        )
