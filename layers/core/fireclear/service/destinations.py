"""Operations on destinations."""

from typing import Any, Literal

from pydantic import Field

from fireclear.delivery import guard
from fireclear.errors import Conflict, Invalid, NotFound, no_such
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.model.fields import Model
from fireclear.service.faults import Faults
from fireclear.store import destinations, table


class ShownDestination(Model):
    name: str
    url: str = Field(description="Without its password. For Slack or a read-only token, its host.")
    format: Literal["standard", "slack", "pagerduty"]
    header_names: list[str]
    retry_for: str
    max_per_minute: int | None


class SavedDestination(ShownDestination):
    secret: str | None = Field(description="Signs its webhooks. Shown once, if it was made here.")


def find(name: str) -> Destination:
    if not (destination := destinations.named(name)):
        raise NotFound(no_such("destination", name, destinations.all_named()))
    return destination


def page(limit: int, cursor: str | None, admin: bool) -> tuple[list[dict[str, Any]], str | None]:
    found, following = destinations.page(limit, cursor)
    return [each.shown(admin) for each in found], following


def url_faults(place: str, url: str | None) -> list[str]:
    """What the address guard can tell about a URL before anything is sent to it."""
    try:
        if url:
            guard.check_url(url)
    except Invalid as error:
        return [f"{place}: {error}"]
    return []


def save(spec: DestinationSpec, *, replace: bool) -> tuple[SavedDestination, bool]:
    """The destination, and whether it is new."""
    assert spec.name
    if found := url_faults("url", spec.url):
        raise Faults(found)
    new = Destination.new(spec)
    while True:
        old = destinations.named(spec.name)
        try:
            if old and old.id != new.id:  # with our id, a write that seemed refused was made
                if not replace:
                    raise Conflict(f"there is already a destination named '{spec.name}'")
                if (revised := old.revised(spec)) != old:
                    table.write(*destinations.replace(old, revised))
                return SavedDestination(**revised.shown(True), secret=None), False
            if not old:
                table.write(*destinations.create(new))
        except table.Refused:
            continue
        return SavedDestination(**new.shown(True), secret=None if spec.secret else new.secret), True


def rotate(id: str) -> str:
    """Give it a new secret. Webhooks also carry the old one's signature for a day."""
    old = destinations.get(id)
    assert old, "a deleted destination is kept"
    new = old.rotated()
    try:
        table.write(*destinations.replace(old, new))
    except table.Refused:
        if destinations.get(id) != new:
            raise Conflict("the destination was changed or deleted meanwhile") from None
    return new.secret


def delete(name: str) -> None:
    destination = find(name)
    try:
        table.write(*destinations.delete(destination))
    except table.Refused:
        if destinations.named(name):
            raise in_use(name, destinations.users(name)) from None


def in_use(name: str, triggers: int) -> Conflict:
    return Conflict(f"the destination '{name}' is used by {triggers:,} trigger(s)")
