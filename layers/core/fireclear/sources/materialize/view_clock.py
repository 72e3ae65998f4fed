"""Turns a view's timestamps into the source's clock, which is never far ahead of ours.

Timestamps that are behind our clock are used as they are, because that may be lag. Once one is
more than MAX_SKEW ahead, the source runs on our clock for the rest of the subscription: going back
to the view's would make the clock jump.
"""

from collections.abc import Callable

from fireclear import clock
from fireclear.clock import MAX_SKEW, SECOND, Micros
from fireclear.rows.codec import Step

_TOLERANCE = 2 * SECOND  # timestamps usually advance once a second


class ViewClock:
    def __init__(
        self, resumed_at: Micros | None, time: Micros, now: Callable[[], Micros] = clock.now
    ) -> None:
        """A resumed subscription starts at `resumed_at`, where the source's clock showed `time`."""
        self._now = now
        self._time = time if resumed_at else 0  # of the last step, on the source's clock
        self._stamp = resumed_at or 0  # of the last step, on the view's clock
        self._offset: Micros | None = None  # subtracted from timestamps once we use our clock
        if self._time and self._stamp > time + MAX_SKEW:
            self._offset = self._stamp - time
        self._ahead_by: Micros = 0

    @property
    def is_ours(self) -> bool:
        return self._offset is not None

    @property
    def time(self) -> Micros:
        return self._time

    def ahead_by(self) -> Micros:
        """How far the view is ahead of us, or 0 within MAX_SKEW. It ignores small changes."""
        ahead_by = self._stamp - self._now() if self.is_ours else 0
        if ahead_by <= MAX_SKEW:
            # Timestamps come in jumps, so without the margin the report would come and go.
            if ahead_by <= MAX_SKEW - _TOLERANCE:
                self._ahead_by = 0
        elif abs(ahead_by - self._ahead_by) > _TOLERANCE:
            self._ahead_by = ahead_by
        return self._ahead_by

    def convert(self, steps: list[Step], caught_up: bool) -> list[Step]:
        """The steps on the source's clock. `caught_up` says that no more are waiting to be read.

        A backlog keeps the intervals between its steps, and so the length of holds.
        """
        now = self._now()
        if steps:
            self._stamp = steps[-1].time
        if not self.is_ours and self._stamp <= now + MAX_SKEW:
            self._time = self._stamp
            return steps
        if caught_up and self.is_ours:
            self._offset = self._stamp - now
            steps = steps or [Step(self._stamp)]  # holds must end even if the view stands still
        return [step._replace(time=self._convert(step.time, now)) for step in steps]

    def _convert(self, stamp: Micros, now: Micros) -> Micros:
        if self._offset is None and stamp <= now + MAX_SKEW:
            self._time = stamp
            return stamp
        if self._offset is None or stamp - self._offset > now + MAX_SKEW:
            # The time since the previous step is unknown. Taking it as none ends no hold early.
            self._offset = stamp - (self._time or now)
        self._time = max(self._time, min(stamp - self._offset, now))
        return self._time
