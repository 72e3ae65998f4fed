"""For each destination with `max_per_minute`, when its next webhook may go."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from fireclear.backends.table import Check, Put
from fireclear.clock import Micros
from fireclear.retry import compare_and_swap
from fireclear.store.items import Items, keyed

T = TypeVar("T")


class Pace(msgspec.Struct):
    per_minute: int = 0
    last: Micros = 0  # when the latest send starts
    line: Micros = 0  # the last slot that is reserved for an alert that was told to come back


class Paces:
    def __init__(self, items: Items) -> None:
        self._items = items

    def change(self, destination_id: str, edit: Callable[[Pace], T]) -> T:
        """Edit the pace atomically. `edit` is called again if another worker got in first."""
        key = f"pace#{destination_id}", "pace"

        def attempt() -> T:
            pace = msgspec.convert(self._items.get(key) or {}, Pace)
            when = [Check("last", "=", pace.last, True), Check("line", "=", pace.line, True)]
            result = edit(pace)
            item = keyed(key, expires=self._items.expiry(30), **msgspec.structs.asdict(pace))
            self._items.write(Put(item, when))
            return result

        return compare_and_swap(attempt)
