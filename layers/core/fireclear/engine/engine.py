"""One source's rows and triggers. Long jobs are generators that pause after each slice."""

import logging
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from itertools import filterfalse, islice

from fireclear.chunks import chunks
from fireclear.clock import Micros
from fireclear.engine.alerts import CLEARING, OPEN, Alerts
from fireclear.engine.change_log import ChangeLog, Decoded, Deletion, LogEntry
from fireclear.engine.index.dimensions import Reading
from fireclear.engine.index.tree import Hits
from fireclear.engine.rule import Rule
from fireclear.engine.timers import Ages
from fireclear.engine.transitions import Remembered, Transition
from fireclear.errors import Invalid
from fireclear.model.events import Reason
from fireclear.model.schema import Schema
from fireclear.model.triggers import Trigger
from fireclear.rows.codec import Codec, Key, Row, Step

log = logging.getLogger(__name__)

SLICE = 1_000  # rows
TRIGGER_SLICE = 50

Slices = Generator[None, None, None]
Found = tuple[Reading, Hits[Rule]]


class Engine:
    def __init__(
        self,
        schema: Schema,
        triggers: Iterable[Trigger] = (),
        remembered: Iterable[Remembered] = (),
        now: Micros = 0,
    ) -> None:
        self.schema, self.codec, self.now = schema, Codec(schema), now
        self.rows: dict[Key, Row] = {}
        self.errors: dict[str, str] = {}  # by trigger id; their alerts stay as they are
        self.unfit: str | None = None  # the caller resets it
        self._triggers: dict[str, Trigger] = {}  # in force, or in error
        self._coming: dict[str, Trigger] = {}  # while `revise` runs
        self._alerts = Alerts(remembered, self._fail)
        self._ages = Ages()
        self.touched = self._alerts.touched  # changed rows with an open alert; the caller clears it
        self.change_log: ChangeLog | None = None  # set while there are watches
        self._wanted: Counter[int] = Counter()
        self._loaded = False
        for trigger in (each for each in triggers if each.active):
            self._triggers[trigger.id] = trigger
            if rule := self._fit(trigger, self.errors):
                self._alerts.wake(rule)
        self._alerts.index.prepare()

    def drain(self) -> list[Transition]:
        """Every change of state since the last call, in order."""
        transitions, self._alerts.transitions = self._alerts.transitions, []
        return transitions

    def steps(self, steps: Sequence[Step]) -> None:
        """The rows of all the steps are decoded and looked up together, then applied in turn."""
        rows: list[Row] = []
        times: list[Micros] = []
        time = self.now
        for step in steps:
            if step.time > time:
                time = step.time
            rows += step.rows
            times += [time] * len(step.rows)
        found, converted = self._find(rows, times), self._converted()
        reading, start, deletions = found[0], 0, []
        self._report_unfit(reading)
        for step in steps:
            self._advance(step.time)
            if len(step.rows) == 1 and not (step.deleted or step.truncated):
                self._put(found, start)
                start += 1
                continue
            end = start + len(step.rows)
            keys = reading.keys[start:end]
            lost = filterfalse(set(keys).__contains__, self._known()) if step.truncated else None
            if deleted := list(lost or step.deleted):
                deletions.append(Deletion(start, self.now, deleted))
            for key in deleted:
                self._delete(key, "row_deleted")
            if keys:
                self._evaluate(found, range(start, end), "condition")
                self.rows.update(zip(keys, step.rows, strict=True))
            start = end
        if self.change_log:
            decoded = Decoded(reading.keys, reading.columns, converted)
            self.change_log.append(LogEntry(rows, times, deletions, self.now, decoded))

    def load(
        self, rows: Sequence[Row], time: Micros, gap: bool, unread: Collection[Key] = ()
    ) -> Slices:
        """Replace all rows and reconcile. Run it to its end, with no step in between."""
        loaded = {key: self.rows[key] for key in unread if key in self.rows}
        for some in chunks(rows, 5 * SLICE):
            for key, row in zip(map(self.codec.key, some), some, strict=True):
                if key in loaded:
                    self.unfit = f"the key {_shown(key)} is in more than one row; the last is used"
                loaded[key] = row
            yield
        if gap:
            self.now = max(self.now, time)
        else:
            self._advance(time)
        for keys in chunks(self._known(), SLICE):
            deleted = [key for key in filterfalse(loaded.__contains__, keys) if key not in unread]
            for key in deleted:
                self._delete(key, "reconciled")
            if deleted and self.change_log:
                deletions = [Deletion(0, self.now, deleted)]
                self.change_log.append(LogEntry((), (), deletions, self.now, gap=gap))
            yield
        for holds in chunks(list(self._alerts.holds.dues) if gap else [], SLICE):
            for trigger_id, key in holds:
                rule = self._alerts.rules[trigger_id]
                self._alerts.break_hold(rule, key, loaded.get(key), self.now, "reconciled")
            yield
        rows = list(loaded.values())
        for some in chunks(rows, SLICE):
            found = self._find(some)
            self._report_unfit(found[0])
            self._evaluate(found, found[0].places, "reconciled")
            yield
        self.rows, self._loaded = loaded, True
        if self.change_log:
            self.change_log.append(LogEntry(rows, [self.now] * len(rows), (), self.now, gap=gap))

    def revise(self, triggers: Sequence[Trigger]) -> Slices:
        """Create, edit and enable, all in the last slice. Steps and removals may come between."""
        coming = self._coming = {trigger.id: trigger for trigger in triggers}
        rules: dict[str, Rule] = {}
        errors: dict[str, str] = {}
        index = self._alerts.index
        try:
            for some in chunks([each for each in triggers if each.active], TRIGGER_SLICE):
                for trigger in some:
                    if rule := self._fit(trigger, errors):
                        rules[trigger.id] = rule
                index.prepare()
                yield
            # A new rule is in the index by now, so steps also give it candidates.
            if not all(map(self._keeps_conditions, rules.values())):
                for reading in self._scan(any(rule.turns for rule in rules.values())):
                    for place, hit in index.search(reading).items():
                        for rule in hit:
                            if rule.candidates is not None:
                                rule.candidates[reading.keys[place]] = None
                    yield
            for trigger in list(coming.values()):
                if trigger.active:
                    self._install(trigger, rules.pop(trigger.id, None))
                    if trigger.id in errors:
                        self.errors[trigger.id] = errors[trigger.id]
                else:
                    self.remove(trigger)
        finally:
            coming.clear()
            for rule in rules.values():
                self._leave(rule)

    def remove(self, trigger: Trigger) -> None:
        """End every state of a deleted or disabled trigger."""
        self._coming.pop(trigger.id, None)
        self._retire(trigger.id)
        last = self._triggers.pop(trigger.id, trigger)
        self._alerts.end_dormant(trigger, last, self.rows, self.now)

    def _read(self, rows: Sequence[Row], times: Sequence[Micros] = ()) -> Reading:
        batch = self.codec.decode(rows, self._converted())
        return Reading(rows, batch, times or [self.now] * len(rows))

    def _converted(self) -> set[int]:
        return self._wanted.keys() | (self.change_log.asked if self.change_log else ())

    def _find(self, rows: Sequence[Row], times: Sequence[Micros] = ()) -> Found:
        reading = self._read(rows, times)
        return reading, self._alerts.index.search(reading)

    def _evaluate(self, found: Found, places: range, reason: Reason) -> None:
        reading, rules = found
        if self._ages.limits:
            self._ages.schedule(reading, places, self.now)
        if rules or self._alerts.by_key:
            self._alerts.evaluate(reading, rules, places, self.rows, reason)

    def _put(self, found: Found, place: int) -> None:
        """A step of one row, which mostly concerns nobody."""
        reading, rules = found
        key = reading.keys[place]
        if key in self._alerts.by_key or place in rules or self._ages.limits:
            self._evaluate(found, range(place, place + 1), "condition")
        self.rows[key] = reading.rows[place]

    def _report_unfit(self, reading: Reading) -> None:
        if reading.unfit:
            place = max(reading.unfit)
            problems = "; ".join(reading.unfit[place].values())
            self.unfit = f"in the row with key {_shown(reading.keys[place])}: {problems}"

    def _scan(self, aged: bool) -> Iterator[Reading]:
        """Each row as it is when its turn comes. If there is a new age, it gets its timer."""
        for keys in chunks(tuple(self.rows), SLICE):
            rows = self._rows_of(keys)
            reading = self._read(rows)
            if aged and self._ages.limits:
                self._ages.schedule(reading, reading.places, self.now)
            yield reading

    def _advance(self, time: Micros) -> None:
        """Move the clock. Rows that come of age on the way are decoded together."""
        ages, holds = self._ages.timers, self._alerts.holds.heap
        if time < self.now:
            time = self.now
        if not (ages.heap and ages.heap[0][0] <= time) and not (holds and holds[0][0] <= time):
            self.now = time
            return
        for keys in chunks([key for _, key in ages.take(time)], SLICE):  # some may be early
            reading = self._read(self._rows_of(keys))
            self._ages.schedule(reading, reading.places, self.now)
        while ages.heap and (aged := list(islice(ages.take(time), SLICE))):
            found = self._find([self.rows[key] for _, key in aged], [due for due, _ in aged])
            for place, (due, _) in enumerate(aged):
                self._run_timers(due)
                self._evaluate(found, range(place, place + 1), "condition")
        self._run_timers(time)

    def _run_timers(self, time: Micros) -> None:
        """Stop at each timer in turn, since one can start another."""
        holds, ages = self._alerts.holds, self._ages.timers
        while (due := min(holds.earliest(), ages.earliest())) <= time:
            self.now = max(self.now, due)
            for _, (trigger_id, key) in holds.take(due):
                self._complete_hold(self._alerts.rules[trigger_id], key)
            if rows := [self.rows[key] for _, key in islice(ages.take(due), SLICE)]:
                self._evaluate(self._find(rows), range(len(rows)), "condition")
        self.now = time

    def _complete_hold(self, rule: Rule, key: Key) -> None:
        row = self.rows.get(key)
        reason: Reason = "condition"
        if row is not None and rule.clear is None and rule.states[key][0] is CLEARING:
            reason = rule.why_cleared(self._read([row]).values[0], self.now)
        self._alerts.complete_hold(rule, key, row, self.now, reason)

    def _known(self) -> tuple[Key, ...]:
        """The keys of the rows, and of the alerts whose row has not been seen."""
        return *self.rows, *filterfalse(self.rows.__contains__, self._alerts.by_key)

    def _delete(self, key: Key, reason: Reason) -> None:
        row = self.rows.pop(key, None)
        for rule in list(self._alerts.by_key.get(key, ())):
            self._alerts.end(rule, key, row, self.now, reason)
        self._ages.timers.cancel(key)

    def _fit(self, trigger: Trigger, errors: dict[str, str]) -> Rule | None:
        try:
            rule = Rule(trigger, self.schema)
            self._enter(rule)
        except Exception as error:
            errors[trigger.id] = _cause(trigger, error)
            return None
        return rule

    def _fail(self, rule: Rule, error: Exception) -> None:
        self._retire(rule.trigger.id)
        self.errors[rule.trigger.id] = _cause(rule.trigger, error)

    def _enter(self, rule: Rule) -> None:
        self._alerts.index.add(rule, rule.condition)
        self._wanted.update(rule.columns)
        self._ages.add(rule.turns)

    def _leave(self, rule: Rule) -> None:
        self._alerts.index.remove(rule)
        self._wanted -= Counter(rule.columns)
        self._ages.remove(rule.turns)

    def _retire(self, trigger_id: str) -> None:
        self.errors.pop(trigger_id, None)
        if rule := self._alerts.rules.get(trigger_id):
            self._alerts.put_to_sleep(rule)
            self._leave(rule)

    def _keeps_conditions(self, rule: Rule) -> bool:
        old = self._alerts.rules.get(rule.trigger.id)
        return old is not None and (old.condition, old.clear) == (rule.condition, rule.clear)

    def _install(self, trigger: Trigger, rule: Rule | None) -> None:
        """Put a revision in force, or in error if it has no rule."""
        alerts, last = self._alerts, self._triggers.get(trigger.id)
        kept = rule is not None and self._keeps_conditions(rule)
        self._retire(trigger.id)
        self._triggers[trigger.id] = trigger
        alerts.relist_dormant(trigger, last or trigger, self.rows, self.now)
        if rule is None:
            return
        candidates = rule.candidates or {}
        alerts.wake(rule)
        held = dict(rule.states)
        for key, (state, since) in held.items():
            row = self.rows.get(key)
            if row is None and self._loaded:  # it went while the state lay dormant
                alerts.end(rule, key, None, self.now, "row_deleted")
            elif state is not OPEN and not kept:
                alerts.break_hold(rule, key, row, self.now, "trigger_changed")
            elif state is not OPEN and rule.due(state, since) <= self.now:
                alerts.complete_hold(rule, key, row, self.now, "trigger_changed")
        if not kept:
            self._judge(rule, held, "trigger_changed")
            calm = filterfalse(held.__contains__, candidates)
            self._judge(rule, calm, "trigger_changed" if last else "existing")

    def _judge(self, rule: Rule, keys: Iterable[Key], reason: Reason) -> None:
        for rows in chunks(self._rows_of(keys), SLICE):
            reading = self._read(rows)
            states = ({rule: held and held[0]} for held in map(rule.states.get, reading.keys))
            self._alerts.judge(reading, enumerate(states), reason)

    def _rows_of(self, keys: Iterable[Key]) -> list[Row]:
        return [row for row in map(self.rows.get, keys) if row is not None]


def _shown(key: Key) -> str:
    return "(" + key[:200].replace("\t", ", ") + ")"


def _cause(trigger: Trigger, error: Exception) -> str:
    if isinstance(error, Invalid):
        return str(error)
    log.error("Trigger %s of %s failed", trigger.name, trigger.source, exc_info=error)
    return f"its condition could not be evaluated ({type(error).__name__})"
