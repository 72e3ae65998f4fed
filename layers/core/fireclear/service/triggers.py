"""Triggers as callers see them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from fireclear import clock
from fireclear.conditions.check import check, condition_faults
from fireclear.errors import Conflict, Invalid, NotFound
from fireclear.model.destinations import shown_url
from fireclear.model.fields import Model
from fireclear.model.schema import Schema
from fireclear.model.triggers import Spelling, Trigger, TriggerSpec
from fireclear.service import destinations, sources
from fireclear.service.sources import SourceDetails
from fireclear.service.thresholds import Threshold, thresholds
from fireclear.store import alerts, journal, triggers
from fireclear.store.sources import SourceRecord

TriggerStatus = Literal["pending", "armed", "disabled", "error"]


class _Shown(Model):
    source: str
    name: str
    fire: Spelling
    clear: Spelling | None
    webhook: str | None = Field(description="Without its password; read-only tokens get its host.")
    destination: str | None
    fire_after: str
    clear_after: str
    on_existing: Literal["track", "fire"]
    fire_only: bool
    labels: dict[str, str]
    enabled: bool
    revision: int
    changed_at: str


class ShownRevision(_Shown):
    deleted: bool


class ShownTrigger(_Shown):
    status: TriggerStatus
    error: str | None = Field(description="Why the conditions do not fit the source's columns.")
    open_alerts: int
    thresholds: list[Threshold] = Field(description="The numbers that its conditions compare.")


class SavedTrigger(ShownTrigger):
    secret: str | None = Field(description="Signs its webhooks. Shown once, when it is made.")


def faults(spec: TriggerSpec, schema: Schema | None) -> list[str]:
    """What is wrong with a trigger. With no schema, only its conditions' syntax is checked."""
    found = destinations.url_faults("webhook", spec.webhook)
    return [*found, *condition_faults(spec, schema).values()]


class TriggerProgress:
    """How some triggers of one source stand. Each part is read once, if it is asked for."""

    def __init__(self, source: SourceDetails, some: Sequence[Trigger]) -> None:
        self.source, self._some = source, some

    @cached_property
    def armed(self) -> int:
        return journal.head(self.source.name).armed

    @cached_property
    def open_alerts(self) -> dict[str, int]:
        _ = self.armed  # read first, so that the count of an armed trigger has its tracked alerts
        return alerts.counts(self.source.name, [trigger.id for trigger in self._some])


class TriggerDetails:
    """One trigger for one caller, with the attributes of the models above."""

    secret: str | None = None  # only in the reply to the request that made it
    is_new = False

    def __init__(self, trigger: Trigger, standing: TriggerProgress, admin: bool) -> None:
        self.trigger = trigger
        self._standing, self._admin = standing, admin

    def __getattr__(self, name: str) -> Any:
        return getattr(self.trigger, name)

    @property
    def webhook(self) -> str | None:
        return self.trigger.webhook and shown_url(self.trigger.webhook, self._admin)

    @property
    def changed_at(self) -> str:
        return clock.iso(self.trigger.changed_at)

    @cached_property
    def _checked(self) -> tuple[list[Threshold], list[str]]:
        """Its thresholds and its faults, from one reading of the conditions."""
        if not (schema := self._standing.source.schema):
            return [], []
        found = []
        try:
            for place, spelling in self.trigger.conditions().items():
                found += thresholds(place, check(spelling, schema, place), schema)
        except Invalid:
            return [], list(condition_faults(self.trigger, schema).values())
        return found, []

    @property
    def thresholds(self) -> list[Threshold]:
        return self._checked[0]

    @property
    def error(self) -> str | None:
        return "; ".join(self._checked[1]) or None

    @property
    def status(self) -> TriggerStatus:
        if not self.trigger.active:
            return "disabled"
        if self.error:
            return "error"
        return "armed" if self._standing.armed >= self.trigger.change else "pending"

    @property
    def open_alerts(self) -> int:
        return self._standing.open_alerts.get(self.trigger.id, 0)


def missing(source: str, name: str) -> NotFound:
    return NotFound(f"the source '{source}' has no trigger named '{name}'")


def get(source: SourceDetails, name: str, admin: bool) -> TriggerDetails:
    if not (trigger := triggers.get(source.name, name)):
        raise missing(source.name, name)
    return TriggerDetails(trigger, TriggerProgress(source, [trigger]), admin)


def rotate(source: SourceDetails, name: str) -> TriggerDetails:
    view = get(source, name, admin=True)
    if not view.trigger.webhook:
        raise Conflict(f"the trigger '{name}' has no webhook of its own, and so no secret")
    view.secret = destinations.rotate(view.trigger.id)
    return view


def page(
    source: SourceDetails, limit: int, cursor: str | None, admin: bool
) -> tuple[list[TriggerDetails], str | None]:
    found, following = triggers.page(source.name, limit, cursor)
    return _views(source, found, admin), following


def revisions(
    source: str, name: str, limit: int, cursor: str | None, admin: bool
) -> tuple[list[TriggerDetails], str | None]:
    """Newest first. They outlive the trigger and its source."""
    sources.ever(source)
    found, following = triggers.revisions(source, name, limit, cursor)
    if not (found or cursor):
        if not (new := triggers.get(source, name)):
            raise missing(source, name)
        found = [new]  # the index has yet to show it
    return _views(SourceDetails(SourceRecord(source, None, 0, 0)), found, admin), following


def _views(source: SourceDetails, found: list[Trigger], admin: bool) -> list[TriggerDetails]:
    standing = TriggerProgress(source, found)
    return [TriggerDetails(trigger, standing, admin) for trigger in found]
