"""The engine's output: changes in the state of one trigger for one row."""

from enum import IntEnum
from typing import NamedTuple

from fireclear.clock import Micros
from fireclear.model.events import EventType, Reason
from fireclear.model.triggers import Trigger
from fireclear.rows.codec import Key, Row


class State(IntEnum):
    """Stored in the journal by number."""

    CALM = 0
    FIRING = 1  # `fire` is true, and `fire_after` is running
    OPEN = 2
    CLEARING = 3  # still open; the row has recovered, and `clear_after` is running


class Transition(NamedTuple):
    trigger: Trigger
    key: Key
    state: State
    time: Micros  # when the state began, on the source's clock
    row: Row | None  # the last one known; None if it has not been seen since a restart
    event: EventType | None = None
    reason: Reason = "condition"


class Remembered(NamedTuple):
    """A state other than CALM, from which a new engine carries on."""

    trigger_id: str
    key: Key
    state: State
    time: Micros
