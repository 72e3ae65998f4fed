import asyncio
import random

from fireclear.config.model import Config
from fireclear.service.apply import apply
from fireclear.store import lease, table
from fireclear.stream.task import StreamTask


async def test_a_stop_at_any_moment_ends_the_task(resources, view):
    apply(Config(sources={"prices": view.source()}), wait=0)
    moments = random.Random(1)
    for _ in range(40):
        stop, task = asyncio.Event(), StreamTask()
        running = asyncio.create_task(task.run(stop))
        await asyncio.sleep(moments.uniform(0, 0.08))
        stop.set()
        assert (await asyncio.wait([running], timeout=30))[0], "the stop was lost"
        assert not task.active
        if held := table.get(lease.KEY):  # a stop in mid-request leaves the lease to run out
            lease.release(held["term"])
