import asyncio
import threading
import time

from fireclear.web.live.budget import Account, Budget
from fireclear.web.live.limits import Limits
from fireclear.web.live.memory import Holding, Memory


class Steps:
    """A job that is ranked by the steps that it has left."""

    def __init__(self, name, count, done):
        self.name, self.rank, self._done = name, count, done

    def step(self):
        self._done.append(self.name)
        self.rank -= 1
        return self.rank > 0


def budget(on_failure=None):
    return Budget(0.4, on_failure)


async def finished(lane):
    while lane.jobs:
        await asyncio.sleep(0)


async def test_the_job_with_the_least_left_goes_first_even_if_ranks_rise_meanwhile():
    lane, done = budget().changes, []
    costly, grown, cheap, dropped = (
        Steps(n, c, done) for n, c in zip("abcd", [4, 1, 2, 1], strict=True)
    )
    for job in costly, grown, cheap, dropped:
        lane.add(job)
    grown.rank = 3
    lane.discard(dropped)
    await finished(lane)
    assert "".join(done) == "ccbbbaaaa"


async def test_a_client_with_many_requests_waits_for_one_with_few():
    shared, done = budget(), []
    greedy, modest = Account(shared.requests), Account(shared.requests)
    calls = [shared.call(greedy, lambda: done.append("greedy")) for _ in range(100)]
    await asyncio.gather(*calls, shared.call(modest, lambda: done.append("modest")))
    assert done.index("modest") <= 1


async def test_after_a_long_step_a_busy_loop_is_left_alone_until_the_time_is_repaid():
    shared = budget()
    account = Account(shared.requests)
    began = time.perf_counter()
    shared.charge(account, 0.2)
    call = asyncio.create_task(shared.call(account, time.perf_counter))
    while not call.done():
        sum(range(100_000))
        await asyncio.sleep(0)
    assert call.result() - began > 0.25  # a bound from below, which a slow machine cannot break


async def test_a_cancelled_caller_does_not_let_a_second_thread_start():
    shared, started, may_end, done = budget(), threading.Event(), threading.Event(), []
    account = Account(shared.requests)

    def slow():
        started.set()
        may_end.wait(30)
        done.append("first")

    first = asyncio.create_task(shared.compile(account, 10, slow))
    await asyncio.to_thread(started.wait, 30)
    first.cancel()
    second = asyncio.create_task(shared.compile(account, 10, lambda: done.append("second")))
    for _ in range(20):
        await shared.call(account, lambda: None)
    may_end.set()
    await second
    assert done == ["first", "second"]


async def test_a_job_that_raises_is_reported_and_the_others_go_on():
    done = []
    lane = budget(lambda: done.append("failed")).changes
    lane.add(Steps("broken", 1, None))
    lane.add(Steps("sound", 2, done))
    await finished(lane)
    assert done == ["failed", "sound", "sound"]


async def test_over_the_cap_a_newcomer_goes_first_and_then_the_largest():
    sizes, ended = {"small": 5, "large": 60, "middling": 38, "new": 20}, []

    def holdings():
        for name, size in sizes.items():
            yield Holding(
                size, lambda _, n=name: ended.append(sizes.pop(n) and n), "", name == "new"
            )

    Memory(Limits(memory_bytes=100, small_bytes=10), holdings, lambda seconds: None).grew(123)
    await asyncio.sleep(0)
    assert ended == ["new", "large"]
