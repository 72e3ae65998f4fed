"""What became of an event's delivery, as the API shows it."""

from typing import Any

import msgspec

from fireclear import clock
from fireclear.store.history import StoredEvent


def with_outcome(stored: StoredEvent) -> dict[str, Any]:
    """The event, with its `delivery`."""
    return {**msgspec.json.decode(stored.body), "delivery": outcome(stored)}


def outcome(stored: StoredEvent) -> dict[str, Any]:
    record = stored.record
    return {
        "outcome": record.outcome if stored.destination else "bus_only",
        "cause": record.cause,
        "waiting_for": record.waiting_for,
        "next_attempt_at": clock.iso(record.due) if record.due else None,
        "replayed": record.replay is not None,
        "attempt_count": record.attempt_count,
        "attempts": [
            {
                "at": clock.iso(attempt.at),
                "duration_ms": attempt.took // 1_000,
                "status": attempt.status,
                "error": attempt.error,
            }
            for attempt in record.attempts
        ],
    }
