"""Mutes, which keep FIRE webhooks from being sent for a while."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any, Self
from uuid import uuid4

import msgspec
from pydantic import (
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from fireclear import clock
from fireclear.errors import Invalid
from fireclear.model.fields import Labels, Model, Name, SourceName

_LATEST = clock.from_datetime(datetime(9000, 12, 31))


_TIME = TypeAdapter(datetime, config=ConfigDict(defer_build=True))


def _time_or_duration(value: Any) -> datetime | timedelta:
    if isinstance(value, str) and value.endswith(tuple(clock.UNITS)):
        return timedelta(microseconds=min(clock.duration(value), _LATEST))
    return _TIME.validate_python(value)


End = Annotated[datetime | timedelta, PlainValidator(_time_or_duration, json_schema_input_type=str)]


class MuteSpec(Model):
    """It covers the events that match all of `source`, `trigger` and `labels` that are given."""

    name: Name | None = Field(default=None, description="Made up if left out.")
    source: SourceName | None = None
    trigger: Name | None = None
    labels: Labels = Field(default_factory=dict)
    until: End = Field(
        description="A time (UTC unless it has a zone), or a duration from now.",
        examples=["2027-01-04T18:00:00Z", "2h"],
    )
    reason: str = Field(default="", max_length=256)

    @model_validator(mode="after")
    def _has_a_scope(self) -> Self:
        if not (self.source or self.trigger or self.labels):
            raise Invalid("a mute needs a source, a trigger or labels")
        return self


class Mute(msgspec.Struct, frozen=True):
    """As it is stored."""

    name: str
    source: str | None
    trigger: str | None
    labels: dict[str, str]
    until: clock.Micros
    reason: str
    since: clock.Micros = 0  # when it was made; format 1 did not store that

    @classmethod
    def new(cls, spec: MuteSpec, now: clock.Micros) -> Self:
        if isinstance(spec.until, timedelta):
            until = now + spec.until // timedelta(microseconds=1)
        else:
            until = clock.from_datetime(spec.until)
        if until <= now:
            raise Invalid("until: that time has passed")
        if until > _LATEST:
            raise Invalid("until: that time is after the year 9000")
        name = spec.name or f"mute-{uuid4().hex[:8]}"
        return cls(name, spec.source, spec.trigger, spec.labels, until, spec.reason, now)

    def covers(self, source: str, trigger: str, labels: Mapping[str, str]) -> bool:
        return (
            self.source in (None, source)
            and self.trigger in (None, trigger)
            and self.labels.items() <= labels.items()
        )

    def shown(self) -> dict[str, Any]:
        shown = msgspec.structs.asdict(self) | {"until": clock.iso(self.until)}
        del shown["since"]
        return shown
