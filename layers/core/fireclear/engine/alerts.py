"""The states of each trigger and row, and the moves between them."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from fireclear.clock import Micros
from fireclear.engine.index.dimensions import Reading
from fireclear.engine.index.tree import Hits, Index
from fireclear.engine.rule import Held, Rule
from fireclear.engine.timers import Timers
from fireclear.engine.transitions import Remembered, State, Transition
from fireclear.model.events import EventType, Reason
from fireclear.model.triggers import Trigger
from fireclear.rows.codec import Key, Row, Values

CALM, FIRING, OPEN, CLEARING = State  # a global is read faster than an enum's member

States = Mapping[Rule, State | None]  # of one row; None for a rule that has none for it
_NONE: dict[Rule, Any] = {}


class Alerts:
    """Every state but CALM. Those of a trigger with no rule in force lie dormant."""

    def __init__(
        self, remembered: Iterable[Remembered], fail: Callable[[Rule, Exception], None]
    ) -> None:
        self.index: Index[Rule] = Index()
        self.rules: dict[str, Rule] = {}  # in force, by trigger id
        self.dormant: dict[str, dict[Key, Held]] = {}
        self.by_key: dict[Key, dict[Rule, State]] = {}
        self.holds: Timers[tuple[str, Key]] = Timers()
        self.transitions: list[Transition] = []
        self.touched: set[Key] = set()
        self._fail = fail
        # Most rows have one state, so they share its dict. One of that size is never changed.
        self._only = lru_cache(1024)(lambda rule, state: {rule: state})
        for trigger_id, key, state, time in remembered:
            self.dormant.setdefault(trigger_id, {})[key] = State(state), time

    def wake(self, rule: Rule) -> None:
        self.rules[rule.trigger.id] = rule
        rule.candidates = None
        for key, held in self.dormant.pop(rule.trigger.id, {}).items():
            self._keep(rule, key, held)

    def put_to_sleep(self, rule: Rule) -> None:
        del self.rules[rule.trigger.id]
        rule.candidates = {}
        if rule.states:
            self.dormant[rule.trigger.id] = dict(rule.states)
        for key in list(rule.states):
            self._forget(rule, key)

    def evaluate(
        self,
        reading: Reading,
        hits: Hits[Rule],
        places: range,
        rows: Mapping[Key, Row],
        reason: Reason,
    ) -> None:
        """Try each row on its hits and on its own states. `rows` are as they were before."""
        keys, by_key = reading.keys, self.by_key
        if concerned := [place for place in places if place in hits or keys[place] in by_key]:
            states = (hits.get(at, _NONE) | by_key.get(keys[at], _NONE) for at in concerned)
            alerting = self.judge(reading, zip(concerned, states, strict=True), reason)
            self.touched.update(
                [keys[place] for place in alerting if reading.rows[place] != rows.get(keys[place])]
            )

    def judge(
        self, reading: Reading, concerned: Iterable[tuple[int, States]], reason: Reason
    ) -> list[int]:
        """Move as the rows' values demand, and give the places at which an alert is left open."""
        alerting = []
        keys, rows, all_values, times = reading.keys, reading.rows, reading.values, reading.times
        for place, states in concerned:
            values, now, unfit = all_values[place], times[place], reading.unfit.get(place)
            for rule, state in states.items():
                if rule.candidates is not None:
                    rule.candidates[keys[place]] = None
                    continue
                try:
                    if unfit and not rule.columns.isdisjoint(unfit):
                        pass
                    elif rule.fires(values, now):
                        if state is None or state is CLEARING:
                            state = self._breach(rule, keys[place], rows[place], now, reason)
                    elif state is not None:
                        state = self._recover(rule, keys[place], rows[place], values, now, reason)
                except Exception as error:
                    self._fail(rule, error)
                if state is OPEN or state is CLEARING:
                    alerting.append(place)
        return alerting

    def _breach(self, rule: Rule, key: Key, row: Row, now: Micros, reason: Reason) -> State:
        tracked = reason == "existing" and rule.trigger.on_existing == "track"
        if tracked or key in rule.states:
            return self._move(rule, key, OPEN, now, row, reason)
        if rule.fire_after:
            return self._move(rule, key, FIRING, now, row, reason)
        return self._move(rule, key, OPEN, now, row, reason, "FIRE")

    def _recover(
        self, rule: Rule, key: Key, row: Row, values: Values, now: Micros, reason: Reason
    ) -> State:
        """`fire` is no longer true."""
        state = rule.states[key][0]
        if state is FIRING:
            return self.end(rule, key, row, now, reason)
        if rule.clears is not None and not rule.clears(values, now):
            return state if state is OPEN else self._move(rule, key, OPEN, now, row, reason)
        if state is CLEARING:
            return state
        if rule.clear_after:
            return self._move(rule, key, CLEARING, now, row, reason)
        why = rule.why_cleared(values, now) if reason == "condition" else reason
        return self.end(rule, key, row, now, why)

    def complete_hold(
        self, rule: Rule, key: Key, row: Row | None, now: Micros, reason: Reason
    ) -> None:
        if rule.states[key][0] is FIRING:
            self._move(rule, key, OPEN, now, row, reason, "FIRE")
        else:
            self.end(rule, key, row, now, reason)

    def break_hold(
        self, rule: Rule, key: Key, row: Row | None, now: Micros, reason: Reason
    ) -> None:
        """For when nobody knows whether the condition has held. An evaluation starts it again."""
        self._move(rule, key, CALM if rule.states[key][0] is FIRING else OPEN, now, row, reason)

    def end(self, rule: Rule, key: Key, row: Row | None, now: Micros, reason: Reason) -> State:
        event = _last_event(rule.trigger, rule.states[key][0])
        return self._move(rule, key, CALM, now, row, reason, event)

    def end_dormant(
        self, trigger: Trigger, last: Trigger, rows: dict[Key, Row], now: Micros
    ) -> None:
        """`trigger` is deleted or disabled, and `last` is the revision that was in force."""
        reason: Reason = "trigger_deleted" if trigger.deleted else "trigger_changed"
        for key, (state, _) in self.dormant.pop(trigger.id, {}).items():
            event = _last_event(last, state)
            self.transitions.append(
                Transition(trigger, key, CALM, now, rows.get(key), event, reason)
            )

    def relist_dormant(
        self, trigger: Trigger, last: Trigger, rows: dict[Key, Row], now: Micros
    ) -> None:
        """Repeat each state under a new revision. If that is fire_only, open alerts end here."""
        states = self.dormant.get(trigger.id, {})
        for key, (state, time) in states.items():
            event = _last_event(last, state) if trigger.fire_only else None
            if event:
                time = now
                states[key] = state, time
            self.transitions.append(
                Transition(trigger, key, state, time, rows.get(key), event, "trigger_changed")
            )

    def _move(
        self,
        rule: Rule,
        key: Key,
        state: State,
        now: Micros,
        row: Row | None,
        reason: Reason,
        event: EventType | None = None,
    ) -> State:
        if state is CALM:
            self._forget(rule, key)
        else:
            self._keep(rule, key, (state, now))
        self.transitions.append(Transition(rule.trigger, key, state, now, row, event, reason))
        return state

    def _keep(self, rule: Rule, key: Key, held: Held) -> None:
        rule.states[key] = state, since = held
        states = self.by_key.get(key)
        if not states:
            self.by_key[key] = self._only(rule, state)
        elif len(states) == 1:
            self.by_key[key] = self._only(rule, state) if rule in states else states | {rule: state}
        else:
            states[rule] = state
        if state is not OPEN:
            self.holds.set((rule.trigger.id, key), rule.due(state, since))
        elif states:
            self.holds.cancel((rule.trigger.id, key))

    def _forget(self, rule: Rule, key: Key) -> None:
        if rule.states.pop(key)[0] is not OPEN:
            self.holds.cancel((rule.trigger.id, key))
        if len(self.by_key[key]) == 1:
            del self.by_key[key]
        else:
            del self.by_key[key][rule]


def _last_event(trigger: Trigger, state: State) -> EventType | None:
    return "CLEAR" if state >= OPEN and not trigger.fire_only else None
