from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from fireclear.clock import DAY, SECOND
from fireclear.delivery.flow import Result, after, has_line, next_look, take_slots
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.store.flows import Flow
from fireclear.store.history import Attempt


def destination(**fields):
    return Destination.new(DestinationSpec(url="https://hooks.test/", **fields))


DESK = destination()


def at(seconds):
    return DAY + seconds * SECOND


def answer(second, status, alert="a", retry_after=0):
    attempt = Attempt(at(second), 0, status, None if status == 200 else "refused")
    return Result(alert, attempt, retry_after * SECOND)


def timeout(second, alert):
    return Result(alert, Attempt(at(second), 10 * SECOND, None, "no answer"), timed_out=True)


def drain(per_minute, arrivals, lateness):
    """When each was sent, and how many times a worker looked."""
    flow, paced, sent, looks = Flow(), destination(max_per_minute=per_minute), [], 0
    line, now = sorted(DAY + each for each in arrivals), DAY
    while line:
        now = max(now, next_look(flow, paced, line[0], now)) + lateness()
        flow, slots = take_slots(flow, paced, sum(each <= now for each in line), now)
        assert slots, "a look that can send nothing would be repeated at once"
        sent, line, looks = sent + slots, line[len(slots) :], looks + 1
    return sent, looks


@given(st.integers(1, 6_000), st.lists(st.integers(0, 60 * SECOND), max_size=40), st.randoms())
def test_all_are_sent_and_none_too_soon_however_late_the_workers_wake(rate, arrivals, chance):
    sent, _ = drain(rate, arrivals, lambda: chance.randint(0, 30 * SECOND))
    assert len(sent) == len(arrivals)
    assert all((later - earlier) * rate >= 60 * SECOND for earlier, later in pairwise(sent))


def test_a_storm_drains_at_the_set_rate_with_at_most_one_look_each():
    sent, looks = drain(60, [0] * 600, lambda: SECOND // 2)
    assert sent[-1] - sent[0] < 630 * SECOND
    assert looks <= 600


def test_raising_the_limit_does_not_leave_alerts_behind_the_old_pace():
    flow, _ = take_slots(Flow(), destination(max_per_minute=1), 100, at(0))
    assert take_slots(flow, destination(max_per_minute=600), 1, at(1))[1] == [at(1)]


def test_a_newcomer_joins_the_line_only_while_the_pace_is_in_use():
    paced = destination(max_per_minute=6)
    flow, _ = take_slots(Flow(), paced, 1, at(0))
    assert [has_line(flow, paced, at(second)) for second in (1, 11, 13)] == [True, True, False]
    assert not has_line(flow, DESK, at(1))


def test_refusals_pause_nothing_and_failing_since_is_the_first_after_a_success():
    flow = after(Flow(), DESK, [answer(second, 503, str(second)) for second in range(50)])
    assert (flow.paused, flow.failing_since) == (False, at(0))
    assert after(flow, DESK, [answer(60, 200)]) == Flow()
    assert after(flow, DESK, [answer(60, 200), answer(61, 500)]).failing_since == at(61)


def test_only_five_different_alerts_timing_out_in_a_row_pause_it():
    def paused(*results):
        return after(Flow(), DESK, results).paused

    four = [timeout(0, alert) for alert in "abcd"]
    assert not paused(*four, *four)
    assert not paused(*four, answer(10, 500), timeout(1, "e"))
    assert paused(*four, timeout(1, "e"))


def test_a_pause_lets_one_probe_go_every_30_seconds_until_one_is_answered():
    flow = after(Flow(), DESK, [timeout(0, alert) for alert in "abcde"])
    assert next_look(flow, DESK, at(0), at(11)) == at(40)
    assert take_slots(flow, DESK, 9, at(39))[1] == []
    flow, slots = take_slots(flow, DESK, 9, at(40))
    assert (slots, take_slots(flow, DESK, 9, at(41))[1]) == ([at(40)], [])
    flow = after(flow, DESK, [timeout(40, "f")])
    assert (next_look(flow, DESK, at(0), at(50)), flow.last_tried) == (at(70), "f")
    flow = after(flow, DESK, [answer(70, 500)])
    assert take_slots(flow, DESK, 2, at(70))[1] == [at(70), at(70)]


def test_retry_after_pauses_for_that_long_but_no_longer_than_to_the_next_probe():
    for asked, probe in (5, 5), (30, 30), (7_200, 30):
        assert after(Flow(), DESK, [answer(0, 429, retry_after=asked)]).probe_at == at(probe)


def test_a_request_that_was_already_in_flight_does_not_end_a_pause():
    assert after(Flow(), DESK, [answer(1, 429, retry_after=30), answer(0, 200, "b")]).paused


def test_a_paused_line_is_looked_at_when_its_retry_for_runs_out():
    brief = destination(retry_for="5s")
    flow = after(Flow(), brief, [answer(0, 429, retry_after=30)])
    assert [next_look(flow, brief, at(due), at(1)) for due in (-9, 2, 28)] == [at(5), at(7), at(30)]


def test_a_destination_that_gives_each_event_one_attempt_is_never_paused():
    assert not after(Flow(), destination(retry_for="0"), [answer(0, 429, retry_after=9)]).paused
