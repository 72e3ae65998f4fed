"""Triggers by name, and each source's numbered log of changes to them, which the task follows.

The log is also each trigger's history. One counter on the source's item numbers it, so setting that
counter from the value that was read guards everything else that was read after it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter

from botocore.exceptions import BotoCoreError, ClientError

from fireclear.model.triggers import Trigger
from fireclear.settings import settings
from fireclear.store import destinations, sources, table
from fireclear.store.sources import SourceRecord
from fireclear.store.table import Action, Item, ItemKey

MAX_PER_TRANSACTION = table.MAX_ACTIONS // 2
# A transaction takes 4 MB. Each body is written twice, and the emulator counts its JSON escapes.
_MAX_BYTES = 400_000
_REPLAY_DAYS = 30  # a stream task that was away this long still finds the revisions it had


def key(source: str, name: str) -> ItemKey:
    return f"triggers#{source}#{table.shard(name)}", name


def change_key(source: str, number: int) -> ItemKey:
    return f"changes#{source}#{number % table.SHARDS}", table.ordered(number)


def changes(source: str, after: int, through: int) -> list[Trigger]:
    """Revisions in order. One that was replaced long ago may have expired."""
    items = table.get_many(change_key(source, n) for n in range(after + 1, through + 1))
    found = [(_trigger(item), item) for item in sorted(items.values(), key=itemgetter("sk"))]
    last = {trigger.id: item for trigger, item in found}
    # Items expire in no order, and a revision that outlasts its deletion must not come back.
    gone = {id for id, item in last.items() if item.get("replaced_by", through + 1) <= through}
    return [trigger for trigger, _ in found if trigger.id not in gone]


def get(source: str, name: str) -> Trigger | None:
    item = table.get(key(source, name))
    return _trigger(item) if item else None


def get_many(source: str, names: Iterable[str]) -> dict[str, Trigger]:
    items = table.get_many(key(source, name) for name in names)
    return {item["sk"]: _trigger(item) for item in items.values()}


def page(source: str, limit: int, cursor: str | None = None) -> tuple[list[Trigger], str | None]:
    """By name. The cursor is the first name of a page."""
    items, following = table.page(table.shards(f"triggers#{source}"), limit, cursor)
    return list(map(_trigger, items)), following


def every(source: str) -> Iterator[Trigger]:
    """In no order."""
    return map(_trigger, chain.from_iterable(map(table.query, table.shards(f"triggers#{source}"))))


def revisions(
    source: str, name: str, limit: int, cursor: str | None = None
) -> tuple[list[Trigger], str | None]:
    """Newest first, of every trigger that has had this name."""
    partition = _history(source, name)
    items, following = table.page([partition], limit, cursor, index="by_trigger", backwards=True)
    return list(map(_trigger, items)), following


def revision(source: str, name: str, id: str, number: int) -> Trigger | None:
    """None once it has expired."""
    if (current := get(source, name)) and (current.id, current.revision) == (id, number):
        return current
    cursor = None
    while True:
        found, cursor = revisions(source, name, 25, cursor)
        match = next((each for each in found if (each.id, each.revision) == (id, number)), None)
        if match or not cursor:
            return match


class Transaction:
    """Changes to one source's triggers that are made together. Read `source` before all else."""

    def __init__(self, source: SourceRecord) -> None:
        self.source = source
        self.last_change = source.changes
        self.triggers = source.triggers
        self._actions: list[Action] = []
        self._uses: Counter[tuple[str, str]] = Counter()
        self._first: Item | None = None
        self._bytes = 0

    @property
    def full(self) -> bool:
        # Another change takes up to six actions, and the source's counters take one.
        actions = len(self._actions) + len(self._uses) + 7
        return actions > table.MAX_ACTIONS or self._bytes > _MAX_BYTES

    def add(self, old: Trigger | None, new: Trigger, own_destination: list[Action]) -> None:
        """`new.change` must follow `last_change`. A name can be added only once."""
        body = new.model_dump_json(exclude_defaults=True)
        expires = table.expiry(max(settings().history_days, _REPLAY_DAYS))
        pk, sk = change_key(new.source, new.change)
        entry = {"pk": pk, "sk": sk, "body": body, "expires": expires if new.deleted else None}
        entry |= {"by_trigger": _history(new.source, new.name), "place": sk}
        pk, sk = key(new.source, new.name)
        item = {"pk": pk, "sk": sk, "body": body}
        self._actions += [table.delete((pk, sk)) if new.deleted else table.put(item)]
        self._actions += [table.put(entry), *own_destination]
        if old:
            replaced = change_key(old.source, old.change)
            change = "SET #expires = :at, #replaced_by = :by"
            self._actions.append(table.update(replaced, change, at=expires, by=new.change))
        for trigger, more in (old, -1), (new, 1):
            if trigger and not trigger.deleted:
                self.triggers += more
                if trigger.destination and trigger.destination_id:
                    self._uses[trigger.destination, trigger.destination_id] += more
        self.last_change = new.change
        self._first = self._first or entry
        self._bytes += len(body.encode())

    def commit(self) -> None:
        """Raises Refused if someone else changed the source, its triggers or their destinations."""
        if not self._first:
            return
        counters = sources.count(self.source, self.last_change, self.triggers)
        uses = [destinations.use(*which, more) for which, more in self._uses.items() if more]
        try:
            table.write(counters, *self._actions, *uses)
        except (table.Refused, BotoCoreError, ClientError):
            # A write whose reply was lost may have been made, and then refuses its own repeat.
            found = table.get((self._first["pk"], self._first["sk"]))
            if not found or found["body"] != self._first["body"]:
                raise


def _history(source: str, name: str) -> str:
    return f"revisions#{source}#{name}"


def _trigger(item: Item) -> Trigger:
    return Trigger.model_validate_json(item["body"])
