import heapq
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from fireclear.clock import DAY, SECOND
from fireclear.delivery.pacing import Ask, slot
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.store.paces import Pace


def ask(per_minute, waited=False):
    spec = DestinationSpec(url="https://hooks.test/", max_per_minute=per_minute)
    return Ask(Destination.new(spec), waited)


def simulate(per_minute, arrivals, lateness):
    """When each was sent, and how many times the pace was asked."""
    pace, sent, asks = Pace(), [], 0
    due = sorted((DAY + at, False) for at in arrivals)
    while due:
        now, waited = heapq.heappop(due)
        at, granted = slot(pace, ask(per_minute, waited), now)
        asks += 1
        if granted:
            sent.append(at)
        else:
            heapq.heappush(due, (at + lateness(), True))
    return sent, asks


@given(st.integers(1, 6_000), st.lists(st.integers(0, 60 * SECOND), max_size=40), st.randoms())
def test_all_are_sent_and_none_too_soon_however_late_the_workers_wake(rate, arrivals, chance):
    sent, _ = simulate(rate, arrivals, lambda: chance.randint(0, 30 * SECOND))
    assert len(sent) == len(arrivals)
    assert all((later - earlier) * rate >= 60 * SECOND for earlier, later in pairwise(sent))


def test_a_storm_drains_at_the_set_rate_with_about_two_asks_each():
    sent, asks = simulate(60, [0] * 600, lambda: SECOND // 2)
    assert sent[-1] - sent[0] < 630 * SECOND
    assert asks <= 1_200


def test_raising_the_limit_does_not_leave_new_alerts_behind_the_old_line():
    pace = Pace()
    for _ in range(100):
        slot(pace, ask(1), DAY)
    assert slot(pace, ask(600), DAY + SECOND).granted
