"""The dead-letter queue, and the list of dead letters: a pointer to each such event."""

import json
from typing import Any

from fireclear.backends.backend import Queues
from fireclear.backends.table import Action, Delete, ItemKey, Put
from fireclear.errors import StoreError
from fireclear.store import history
from fireclear.store.history import StoredEvent
from fireclear.store.items import Items, keyed, shard, shards


class DeadLetters:
    def __init__(self, items: Items, queues: Queues) -> None:
        self._items, self._queues = items, queues

    def enqueue(self, document: dict[str, Any]) -> None:
        # As ASCII, because SQS takes only the characters that XML allows.
        body = json.dumps(document, separators=(",", ":"))
        [result] = self._queues.send("dead_letter", [(body, 0)])
        if isinstance(result, StoreError):
            raise result

    def page(
        self, source: str | None, trigger_name: str | None, limit: int, cursor: str | None
    ) -> tuple[list[StoredEvent], str | None]:
        """Oldest first. A trigger's name counts only with its source."""
        if source and trigger_name:
            partitions = shards(f"dead#events#{source}#{trigger_name}")
            pointers, following = self._items.page(partitions, limit, cursor, index="by_trigger")
        elif source:
            partitions = shards(f"dead#events#{source}")
            pointers, following = self._items.page(partitions, limit, cursor, index="by_source")
        else:
            pointers, following = self._items.page(shards("dead"), limit, cursor)
        keys = [(pointer["event_pk"], pointer["event_sk"]) for pointer in pointers]
        return list(map(history.from_item, self._items.get_each(keys))), following


def adding(items: Items, event: StoredEvent) -> Action:
    event_pk, event_sk = history.key(*event.key)
    pointer = keyed(
        _key(event),
        event_pk=event_pk,
        event_sk=event_sk,
        by_source=f"dead#{event.listing.by_source}",
        by_trigger=f"dead#{event.listing.by_trigger}",
        place=event.listing.place,
        expires=items.expiry(items.history_days),
    )
    return Put(pointer)


def removing(event: StoredEvent) -> Action:
    return Delete(_key(event))


def _key(event: StoredEvent) -> ItemKey:
    return f"dead#{shard(history.key(*event.key)[0])}", str(event.listing.place)
