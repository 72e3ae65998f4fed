"""An item for each alert, and each trigger's count of open ones. Both follow from the journal.

Recovery and a stale task both write things again, so every write here is only-if-newer, and a
closed alert leaves a tombstone.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from fireclear import clock
from fireclear.chunks import chunks
from fireclear.model.events import Shown
from fireclear.store import history, table
from fireclear.store.journal_entries import StateChange
from fireclear.store.table import Action, Item, ItemKey

_TOMBSTONE_DAYS = 90  # far longer than any delivery, mute or dead letter can wait

Run = list[StateChange]  # changes of one alert, in order


def lanes(changes: Iterable[StateChange]) -> Iterator[list[list[StateChange]]]:
    """Batches for `record`. Those of one lane go in turn, and lanes can go side by side."""
    batch: list[StateChange] = []
    actions = size = 0
    for run in _runs(changes).values():
        sizes = [len(change.body) + len(change.record.shown) + 1 for change in run]
        most = min(table.MAX_ACTIONS - 1, table.MAX_BYTES // max(sizes))
        if len(run) > most:
            yield list(chunks(run, most))
            continue
        needed = 1 + sum(change.event_type is not None for change in run)
        if actions + needed > table.MAX_ACTIONS or size + sum(sizes) > table.MAX_BYTES:
            yield [batch]
            batch, actions, size = [], 0, 0
        batch += run
        actions, size = actions + needed, size + sum(sizes)
    if batch:
        yield [batch]


def _runs(changes: Iterable[StateChange]) -> dict[ItemKey, Run]:
    runs: defaultdict[ItemKey, Run] = defaultdict(list)
    for change in changes:
        if change.sequence:
            runs[_key(change.record.alert_id)].append(change)
    return runs


def record(source: str, batch: Sequence[StateChange]) -> None:
    """Write the alerts and their events in one transaction, leaving out what is there already."""
    runs = _runs(batch)
    while True:
        stored = table.get_many(runs)
        writes = (_writes(source, run, stored.get(key, {})) for key, run in runs.items())
        with suppress(table.Refused):  # another task got there first: look again
            return table.write(*(action for actions in writes for action in actions))


def _writes(source: str, run: Run, stored: Item) -> Iterator[Action]:
    written = stored.get("sequence", 0)
    last_event, fired_to = stored.get("last_event", 0), stored.get("fired_to")
    if run[-1].sequence <= written:
        return
    for change in run:
        if change.event_type and change.sequence > written:
            # A CLEAR follows its FIRE, or an edit would leave a page open at the old destination.
            destination = fired_to if change.event_type == "CLEAR" else None
            destination = destination or change.destination_id
            yield table.put(history.item(source, change, last_event, destination))
            last_event = change.sequence
            fired_to = destination if change.event_type == "FIRE" else None
    last = run[-1].record
    pk, sk = _key(last.alert_id)
    item: Item = {"pk": pk, "sk": sk, "sequence": run[-1].sequence, "last_event": last_event}
    if last.opened_at is None:
        item["expires"] = table.expiry(_TOMBSTONE_DAYS)
    else:
        item |= {
            "fired_to": fired_to,
            "shown": last.shown.decode(),
            "since": last.opened_at,
            "by_source": f"alerts#{source}#{table.shard(last.alert_id)}",
            "place": f"{last.trigger_name}#{last.alert_id}",
        }
    yield table.put(item, "attribute_not_exists(#pk) OR #sequence = :written", written=written)


def page(
    sources: Sequence[str], trigger_name: str | None, limit: int, cursor: str | None
) -> tuple[list[dict[str, Any]], str | None]:
    """Open alerts, by trigger name, each with its row as it was when its state last changed."""
    partitions = [partition for name in sources for partition in table.shards(f"alerts#{name}")]
    low, high = (f"{trigger_name}#", f"{trigger_name}#~") if trigger_name else (" ", "\U0010ffff")
    items, following = table.page(partitions, limit, cursor, low, high, index="by_source")
    return [_listed(item) for item in items if "shown" in item], following


def _listed(item: Item) -> dict[str, Any]:
    trigger_name, alert_id = item["place"].split("#")
    return {
        "alert_id": alert_id,
        "source": item["by_source"].split("#")[1],
        "trigger_name": trigger_name,
        "since": clock.iso(item["since"]),
        **msgspec.structs.asdict(msgspec.json.decode(item["shown"], type=Shown)),
    }


def save_counts(source: str, entry: int, open_alerts: Mapping[str, int]) -> None:
    def write(trigger_id: str, count: int) -> Action:
        pk, sk = _count_key(source, trigger_id)
        expires = None if count else table.expiry(_TOMBSTONE_DAYS)
        item = {"pk": pk, "sk": sk, "count": count, "entry": entry, "expires": expires}
        return table.put(item, "attribute_not_exists(#pk) OR #entry <= :entry", entry=entry)

    for actions in chunks(map(write, open_alerts, open_alerts.values()), table.MAX_ACTIONS):
        while actions:
            try:
                table.write(*actions)
                break
            except table.Refused as refused:
                actions = [action for n, action in enumerate(actions) if n not in refused.places]


def counts(source: str, trigger_ids: Iterable[str]) -> dict[str, int]:
    keys = {trigger_id: _count_key(source, trigger_id) for trigger_id in trigger_ids}
    items = table.get_many(keys.values())
    return {trigger_id: items.get(key, {}).get("count", 0) for trigger_id, key in keys.items()}


def _key(alert_id: str) -> ItemKey:
    return f"alert#{alert_id}", "alert"


def _count_key(source: str, trigger_id: str) -> ItemKey:
    return f"count#{source}#{trigger_id}", "count"
