"""Destinations by id, and the names of those that have one.

Changes are returned as actions for `table.write`, so that they can share a trigger's transaction.
"""

from collections.abc import Iterable

from fireclear.model.destinations import Destination
from fireclear.settings import settings
from fireclear.store import table
from fireclear.store.table import Action, Item, ItemKey

_NAMES = "destinations"
_GRACE_DAYS = 90


def key(id: str) -> ItemKey:
    return f"destination#{id}", "destination"


def from_item(item: Item) -> Destination:
    return Destination.model_validate_json(item["body"])


def get(id: str) -> Destination | None:
    """Deleted ones too."""
    return get_many([id]).get(id)


def get_many(ids: Iterable[str]) -> dict[str, Destination]:
    found = map(from_item, table.get_many(map(key, ids)).values())
    return {destination.id: destination for destination in found}


def named(name: str) -> Destination | None:
    item = table.get((_NAMES, name))
    return get(item["id"]) if item else None


def all_named() -> dict[str, Destination]:
    return {str(each.name): each for each in _named_by(list(table.query(_NAMES)))}


def page(limit: int, cursor: str | None = None) -> tuple[list[Destination], str | None]:
    """Named destinations, by name."""
    items, following = table.page([_NAMES], limit, cursor)
    return _named_by(items), following


def create(destination: Destination) -> list[Action]:
    """Refused if the name is taken. One action for a trigger's own destination, otherwise two."""
    actions = [table.put(_item(destination))]
    if destination.name:
        name = {"pk": _NAMES, "sk": destination.name, "id": destination.id, "triggers": 0}
        actions.append(table.put(name, "attribute_not_exists(#pk)"))
    return actions


def replace(old: Destination, new: Destination) -> list[Action]:
    """Refused if `old` is out of date or deleted."""
    when = "#revision = :revision AND attribute_not_exists(#expires)"
    return [table.put(_item(new), when, revision=old.revision)]


def delete(destination: Destination) -> list[Action]:
    """Free its name, and keep the rest for the deliveries and replays that are still to come.

    Refused while `use` counts any triggers for it.
    """
    expires = table.expiry(max(settings().history_days, _GRACE_DAYS))
    actions = [table.update(key(destination.id), "SET #expires = :expires", expires=expires)]
    if destination.name:
        when = "#id = :id AND #triggers <= :none"
        actions.append(table.delete((_NAMES, destination.name), when, id=destination.id, none=0))
    return actions


def use(name: str, id: str, triggers: int) -> Action:
    """Count that many more, or fewer, triggers as using it. Refused if it was deleted."""
    return table.update((_NAMES, name), "ADD #triggers :more", "#id = :id", more=triggers, id=id)


def users(name: str) -> int:
    return int((table.get((_NAMES, name)) or {}).get("triggers", 0))


def _item(destination: Destination) -> Item:
    pk, sk = key(destination.id)
    body = destination.model_dump_json()
    return {"pk": pk, "sk": sk, "revision": destination.revision, "body": body}


def _named_by(names: list[Item]) -> list[Destination]:
    found = get_many(item["id"] for item in names)
    return [found[item["id"]] for item in names]
