"""All the mutes, in one item, so that delivery reads them along with a batch's events."""

import json
from collections.abc import Callable
from contextlib import suppress

from fireclear import clock
from fireclear.errors import Conflict, Invalid, NotFound, suggestion
from fireclear.model.mutes import Mute
from fireclear.store import table
from fireclear.store.table import Item

KEY = ("mutes", "mutes")
MAX_MUTES = 200
MAX_BYTES = 64_000


def from_item(item: Item | None) -> list[Mute]:
    """Those that have not ended, by name."""
    stored = json.loads(item["body"]) if item else []
    return [Mute(**fields) for fields in stored if fields["until"] > clock.now()]


def active() -> list[Mute]:
    return from_item(table.get(KEY))


def get(name: str) -> Mute:
    return _find({mute.name: mute for mute in active()}, name)


def save(mute: Mute, *, replace: bool = False) -> bool:
    """Returns whether it is new. Without `replace`, raises Conflict if another has its name."""

    def add(mutes: dict[str, Mute]) -> None:
        if mutes.get(mute.name, mute) != mute and not replace:
            raise Conflict(f"there is already a mute named '{mute.name}'")
        mutes[mute.name] = mute

    return mute.name not in _change(add)


def delete(name: str) -> Mute:
    mute = get(name)
    _change(lambda mutes: mutes.pop(name, None))
    return mute


def _find(mutes: dict[str, Mute], name: str) -> Mute:
    if name not in mutes:
        raise NotFound(f"there is no mute named '{name}'{suggestion(name, mutes)}")
    return mutes[name]


def _change(edit: Callable[[dict[str, Mute]], object]) -> list[str]:
    """Returns the names that there were before."""
    while True:
        item = table.get(KEY)
        mutes = {mute.name: mute for mute in from_item(item)}
        before = list(mutes)
        edit(mutes)
        body = json.dumps([mutes[name].model_dump() for name in sorted(mutes)])
        if len(mutes) > MAX_MUTES or len(body) > MAX_BYTES:
            raise Invalid(
                f"at most {MAX_MUTES} mutes, of {MAX_BYTES // 1000} KB in all, can be in force; "
                "one mute can cover many triggers by their labels"
            )
        revision = item["revision"] if item else 0
        new = {"pk": KEY[0], "sk": KEY[1], "body": body, "revision": revision + 1}
        when = "attribute_not_exists(#pk) OR #revision = :revision"
        with suppress(table.Refused):
            table.write(table.put(new, when, revision=revision))
            return before
