"""`max_per_minute`: a destination's webhooks are spaced evenly, whichever worker sends them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from fireclear import clock
from fireclear.clock import Micros
from fireclear.model.destinations import Destination
from fireclear.runtime import Runtime
from fireclear.store.paces import Pace

NEAR = 2 * clock.SECOND  # a worker sleeps this long at most; SQS does the longer waits
_MINUTE = 61 * clock.SECOND  # a little over, because requests take different times to arrive


class Ask(NamedTuple):
    destination: Destination
    waited: bool  # it has had its place in the line


class Slot(NamedTuple):
    at: Micros
    granted: bool  # if not, ask again at that time


def slots(runtime: Runtime, asks: Sequence[Ask]) -> list[Slot]:
    def serve(id: str, pace: Pace) -> dict[int, Slot]:
        now = runtime.now()
        return {n: slot(pace, ask, now) for n, ask in enumerate(asks) if ask.destination.id == id}

    found: dict[int, Slot] = {}
    for id in {ask.destination.id for ask in asks}:
        found |= runtime.store.paces.change(id, partial(serve, id))
    return [found[n] for n in range(len(asks))]


def slot(pace: Pace, ask: Ask, now: Micros) -> Slot:
    """A worker can come late for its reserved slot, so check the rate again before sending."""
    if pace.per_minute != (per_minute := ask.destination.max_per_minute or 1):
        pace.per_minute, pace.line = per_minute, 0  # those in the old line will ask afresh
    interval = _MINUTE // per_minute
    free = max(pace.last + interval, now)
    if ask.waited or pace.line < now:
        if free <= now + NEAR:
            pace.last = free
            return Slot(free, granted=True)
        if ask.waited and pace.last <= now:
            return Slot(free, granted=False)  # the one before was late: keep its place
    pace.line = max(pace.line + interval, free)
    return Slot(pace.line, granted=False)
