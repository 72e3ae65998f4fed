"""Waiting for the stream task, which the API reaches only through the store."""

import math
from collections.abc import Iterable

from fireclear.model.triggers import Trigger
from fireclear.retry import polls
from fireclear.runtime import Runtime


def until_armed(runtime: Runtime, revisions: Iterable[Trigger], at_most: float = math.inf) -> None:
    """Wait until the stream task has put all these revisions in force, or time is up."""
    store, arming = runtime.store, False
    behind: dict[str, int] = {}
    for trigger in revisions:
        behind[trigger.source] = max(trigger.change, behind.get(trigger.source, 0))
        arming |= trigger.active
    if not (arming or store.lease.is_taken()):  # a deletion need not wait for a task to start
        return
    for _ in polls(min(runtime.settings.arming_seconds, at_most)):
        behind = {name: n for name, n in behind.items() if store.journals.head(name).armed < n}
        if not behind:
            return
