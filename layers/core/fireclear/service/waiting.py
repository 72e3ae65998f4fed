"""Waiting for the stream task, which the API reaches only through the table."""

import math
import time
from collections.abc import Iterable, Iterator

from fireclear.model.triggers import Trigger
from fireclear.store import journal, lease

ARMING_SECONDS = 10.0


def polls(seconds: float) -> Iterator[float]:
    """The time waited so far: at once, then briskly, then less often as hope fades."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        yield waited
        time.sleep(min(0.01 + waited / 10, 0.25))


def until_armed(revisions: Iterable[Trigger], at_most: float = math.inf) -> None:
    """Wait once for the stream task to have them all. It may not happen."""
    behind: dict[str, int] = {}
    arming = False
    for trigger in revisions:
        behind[trigger.source] = max(trigger.change, behind.get(trigger.source, 0))
        arming |= trigger.active
    if not (arming or lease.is_held()):  # only arming is worth waiting for a task to start
        return
    for _ in polls(min(ARMING_SECONDS, at_most)):
        behind = {name: n for name, n in behind.items() if journal.head(name).armed < n}
        if not behind:
            return
