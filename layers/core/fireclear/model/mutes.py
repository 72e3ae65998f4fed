"""Mutes, which hold back FIRE webhooks for a while."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Self
from uuid import uuid4

from pydantic import BeforeValidator, Field, model_validator

from fireclear import clock
from fireclear.errors import Invalid
from fireclear.model.fields import Labels, Model, Name, SourceName

_LATEST = clock.from_datetime(datetime(9000, 12, 31))


def _from_now(value: Any) -> Any:
    if isinstance(value, str) and value.endswith(tuple(clock.UNITS)):
        return clock.to_datetime(min(clock.now() + clock.duration(value), _LATEST + 1))
    return value


class MuteSpec(Model):
    """It covers the events that match all of `source`, `trigger` and `labels` that are given."""

    name: Name | None = Field(default=None, description="Made up if left out.")
    source: SourceName | None = None
    trigger: Name | None = None
    labels: Labels = Field(default_factory=dict)
    until: Annotated[datetime, BeforeValidator(_from_now, json_schema_input_type=str)] = Field(
        description="A time (UTC unless it has a zone), or a duration from now.",
        examples=["2027-01-04T18:00:00Z", "2h"],
    )
    reason: str = Field(default="", max_length=256)

    @model_validator(mode="after")
    def _has_a_scope(self) -> Self:
        if not (self.source or self.trigger or self.labels):
            raise Invalid("a mute needs a source, a trigger or labels")
        return self


class Mute(Model):
    name: str
    source: str | None
    trigger: str | None
    labels: dict[str, str]
    until: clock.Micros
    reason: str

    @classmethod
    def new(cls, spec: MuteSpec, name: str | None = None) -> Self:
        until = clock.from_datetime(spec.until)
        if until <= clock.now():
            raise Invalid("until: that time has passed")
        if until > _LATEST:
            raise Invalid("until: that time is after the year 9000")
        name = name or spec.name or f"mute-{uuid4().hex[:8]}"
        return cls(**spec.model_dump() | {"name": name, "until": until})

    def covers(self, source: str, trigger: str, labels: Mapping[str, str]) -> bool:
        return (
            self.source in (None, source)
            and self.trigger in (None, trigger)
            and self.labels.items() <= labels.items()
        )

    def shown(self) -> dict[str, Any]:
        return self.model_dump() | {"until": clock.iso(self.until)}
