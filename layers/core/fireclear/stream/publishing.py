"""What follows a commit: alerts and history are written, and then the events go on the bus."""

import asyncio
from collections.abc import Iterator
from functools import partial

from fireclear.store.journal_entries import Entry, StateChange
from fireclear.store.store import Store
from fireclear.stream.retry import Report, with_retries

_SIDE_BY_SIDE = 24


async def publish(store: Store, source: str, number: int, entry: Entry, report: Report) -> None:
    """Safe to do again, and for two tasks at once."""

    def send(batch: list[StateChange]) -> None:
        store.alerts.record(source, batch)
        store.wake_ups.publish(
            (change.event_type, change.body) for change in batch if change.event_type
        )

    async def work(lanes: Iterator[list[list[StateChange]]]) -> None:
        for lane in lanes:
            for batch in lane:
                await with_retries(partial(send, batch), report)

    lanes = list(store.alerts.lanes(entry.changes))
    unclaimed = iter(lanes)
    async with asyncio.TaskGroup() as workers:
        for _ in lanes[: 1 if store.is_local else _SIDE_BY_SIDE]:
            workers.create_task(work(unclaimed))
    await with_retries(partial(store.alerts.save_counts, source, number, entry.open_alerts), report)
