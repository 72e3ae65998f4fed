"""What the stream task last said about each source."""

from typing import Literal

import msgspec

from fireclear.clock import Micros
from fireclear.model.schema import Column, Schema, Type
from fireclear.store import lease, table

PARTITION = "status"
NO_TASK = "no stream task is running"

SOURCES = "fireclear_sources"
SOURCES_SCHEMA = Schema(
    (
        Column("name", Type.STRING),
        Column("status", Type.STRING),
        Column("last_change_at", Type.TIMESTAMP),
        Column("last_gap_at", Type.TIMESTAMP),
        Column("error", Type.STRING),
    ),
    key_width=1,
)

ALERTS = "fireclear_alerts"
ALERTS_SCHEMA = Schema(
    (
        Column("alert_id", Type.STRING),
        Column("source", Type.STRING),
        Column("trigger_name", Type.STRING),
        Column("severity", Type.STRING),
        Column("since", Type.TIMESTAMP),
        Column("key", Type.JSON),
        Column("data", Type.JSON),
        Column("labels", Type.JSON),
    ),
    key_width=1,
)


class Status(msgspec.Struct, omit_defaults=True):
    status: Literal["loading", "live", "down"] = "loading"
    error: str | None = None  # why it is down, or the last fault in its data
    config: str | None = None  # the name of the secret of the configuration that this is about
    schema: Schema | None = None
    rows: int = 0
    lag: Micros | None = None
    last_change_at: Micros | None = None
    last_gap_at: Micros | None = None
    retained_bytes: int | None = None
    triggers_in_error: int = 0
    trigger_error: str | None = None  # the name and the cause of one of them


def save(source: str, status: Status) -> None:
    body = msgspec.json.encode(status).decode()
    table.write(table.put({"pk": PARTITION, "sk": source, "body": body}))


def stored() -> dict[str, Status]:
    items = table.query(PARTITION)
    return {item["sk"]: msgspec.json.decode(item["body"], type=Status) for item in items}


def current() -> dict[str, Status]:
    """As stored, except that nothing is live while no stream task holds the lease."""
    statuses = stored()
    if not lease.is_held():
        for status in statuses.values():
            status.status, status.error, status.lag = "down", NO_TASK, None
    return statuses
