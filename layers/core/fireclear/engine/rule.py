"""A trigger, ready to be evaluated."""

from functools import cached_property, lru_cache

from fireclear.clock import Micros, duration
from fireclear.conditions.check import check
from fireclear.conditions.nodes import And, Not, columns
from fireclear.conditions.predicate import Predicate, predicate
from fireclear.engine.timers import age_limits
from fireclear.engine.transitions import State
from fireclear.model.events import Reason
from fireclear.model.schema import Schema
from fireclear.model.triggers import Trigger
from fireclear.rows.codec import Key, Values

StateAndTime = tuple[State, Micros]  # and since when

_duration = lru_cache(duration)


class Rule:
    """A revision of a trigger that fits the schema. Its tests are compiled when first needed."""

    def __init__(self, trigger: Trigger, schema: Schema) -> None:
        self.trigger = trigger
        self.condition = check(trigger.fire, schema, "fire")
        self.clear = None if trigger.clear is None else check(trigger.clear, schema, "clear")
        both = self.condition if self.clear is None else And((self.condition, self.clear))
        self.columns, self.age_limits = columns(both), tuple(age_limits(both))
        self.fire_after = _duration(trigger.fire_after)
        self.clear_after = _duration(trigger.clear_after)
        self.states: dict[Key, StateAndTime] = {}
        # Unless it is in force, it only collects the rows that it will have to look at.
        self.candidates: dict[Key, None] | None = {}

    @cached_property
    def fires(self) -> Predicate:
        return predicate(self.condition)

    @cached_property
    def clears(self) -> Predicate | None:
        return None if self.clear is None else predicate(self.clear)

    @cached_property
    def is_false(self) -> Predicate:
        return predicate(Not(self.condition))

    def due(self, state: State, since: Micros) -> Micros:
        return since + (self.fire_after if state is State.FIRING else self.clear_after)

    def why_cleared(self, values: Values, now: Micros) -> Reason:
        known = self.clear is not None or self.is_false(values, now) or self.fires(values, now)
        return "condition" if known else "unknown"
