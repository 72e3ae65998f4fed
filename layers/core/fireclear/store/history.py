"""An item for each event: its place in history, and in its alert's line of deliveries."""

from collections.abc import Sequence

from fireclear import clock
from fireclear.clock import Micros
from fireclear.settings import settings
from fireclear.store import table
from fireclear.store.journal_entries import StateChange
from fireclear.store.table import Item, ItemKey


def event_key(alert_id: str, sequence: int) -> ItemKey:
    return f"event#{alert_id}", table.ordered(sequence)


def item(source: str, change: StateChange, previous: int, destination: str | None) -> Item:
    record = change.record
    pk, sk = event_key(record.alert_id, change.sequence)
    shard = table.shard(record.alert_id)
    return {
        "pk": pk,
        "sk": sk,
        "body": change.body.decode(),
        "previous": previous,
        "trigger": record.trigger_id,
        "destination": destination,
        "by_source": f"events#{source}#{shard}",
        "by_trigger": f"events#{source}#{record.trigger_name}#{shard}",
        "place": f"{table.ordered(record.time)}#{sk}#{source}",
        # What is still to be delivered must not expire. Delivery sets this when it has finished.
        "expires": None if destination else table.expiry(settings().history_days),
    }


def page(
    sources: Sequence[str],
    trigger_name: str | None,
    since: Micros | None,
    until: Micros | None,
    limit: int,
    cursor: str | None,
    backwards: bool,
) -> tuple[list[Item], str | None]:
    """Events from `since` up to, but not at, `until`, by the source's clock."""
    suffix = f"#{trigger_name}" if trigger_name else ""
    items, following = table.page(
        [partition for source in sources for partition in table.shards(f"events#{source}{suffix}")],
        limit,
        cursor,
        low=table.ordered(max(since or 0, 0)),
        high="~" if until is None else table.ordered(max(until, 0)),
        index="by_trigger" if trigger_name else "by_source",
        backwards=backwards,
    )
    now = clock.now() // clock.SECOND
    return [item for item in items if item.get("expires", now) >= now], following
