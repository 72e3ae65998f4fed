"""Trying again: the one backoff, and the one compare-and-swap."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from fireclear.errors import Busy, Refused

T = TypeVar("T")

_RACE_SECONDS = 15  # API Gateway ends a request after 30


def backoff(first: float, longest: float, growth: float = 2) -> Iterator[float]:
    """Pauses in seconds. They grow, and are jittered so that callers spread out."""
    while True:
        yield first * random.uniform(0.7, 1.3)
        first = min(first * growth, longest)


def attempts(seconds: float, pauses: Iterator[float]) -> Iterator[float]:
    """Yield at once, and then after each pause until `seconds` are up. Gives the time so far."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        yield waited
        time.sleep(next(pauses))


def polls(seconds: float) -> Iterator[float]:
    """Attempts to see another process's work, which usually takes a few milliseconds."""
    return attempts(seconds, backoff(0.01, 0.25, growth=1.1))


def compare_and_swap(attempt: Callable[[], T]) -> T:
    """Call `attempt`, which reads and then writes on a condition, until it is not refused."""
    for _ in attempts(_RACE_SECONDS, backoff(0.005, 0.5)):
        with suppress(Refused):
            return attempt()
    raise Busy("too many changes at once; try again")
