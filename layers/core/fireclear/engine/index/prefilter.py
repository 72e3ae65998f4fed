"""Rules out most rows with one dict lookup, for boxes such as `symbol = 'X' AND price > 5`."""

from collections.abc import Sequence
from typing import Any

from fireclear.engine.index.boxes import Sides


class Prefilter:
    """For each value on the `exact` axis, the bounds of its boxes on the `ranged` axis.

    Removing a box does not narrow the bounds; they are dropped with their last box. A bound of None
    means unbounded.
    """

    def __init__(self, exact: int, ranged: int) -> None:
        self._exact, self._ranged = exact, ranged
        self._bounds: dict[Any, tuple[Any, Any, int]] = {}  # low, high, and how many boxes

    def add(self, sides: Sides) -> None:
        start, end = sides[self._ranged][0][0], sides[self._ranged][-1][1]
        low, high = start[1] if start[1:] else None, end[1] if end[1:] else None
        for cut, _ in sides[self._exact]:
            least, greatest, boxes = self._bounds.get(cut[1], (low, high, 0))
            least = None if low is None or least is None else min(low, least)
            greatest = None if high is None or greatest is None else max(high, greatest)
            self._bounds[cut[1]] = least, greatest, boxes + 1

    def remove(self, sides: Sides) -> None:
        for cut, _ in sides[self._exact]:
            low, high, boxes = self._bounds.pop(cut[1])
            if boxes > 1:
                self._bounds[cut[1]] = low, high, boxes - 1

    def passing(self, columns: list[list[Any]], offsets: Sequence[int]) -> list[int]:
        exact, ranged, bounds_of = columns[self._exact], columns[self._ranged], self._bounds.get
        return [
            offset
            for offset in offsets
            if (bounds := bounds_of(exact[offset]))
            and (
                (value := ranged[offset]) is None
                or (
                    (bounds[0] is None or value >= bounds[0])
                    and (bounds[1] is None or value <= bounds[1])
                )
            )
        ]
