import asyncio
import threading

import pytest

from fireclear.stream.task import StreamTask
from tests.support.api import COLUMNS, TRADES, Api
from tests.support.tokens import API_TOKEN, READ_TOKEN
from tests.support.waiting import until


@pytest.fixture
def api(parts):
    """The admin's client of a stack with one source, and no stream task to wait for."""
    api = Api(parts.runtime(arming_seconds=0.01, task_start_seconds=0), API_TOKEN)
    api.put("/sources/trades", **TRADES)
    return api


@pytest.fixture
def reader(api):
    return Api(api.runtime, READ_TOKEN)


@pytest.fixture
def trades(materialize):
    rows = [{"id": 1, "symbol": "AAPL", "quantity": 500}, {"id": 2, "symbol": "X", "quantity": 5}]
    simple = {name: COLUMNS[name] for name in ("id", "symbol", "quantity")}
    return materialize.view("trades", simple, key="id", rows=rows)


@pytest.fixture
def streaming(runtime, trades):
    """The admin's client of a stack whose stream task follows `trades`."""
    task, stop, loop = StreamTask(runtime), asyncio.Event(), asyncio.new_event_loop()
    api = Api(runtime, API_TOKEN)
    api.put("/sources/trades", **trades.source())
    thread = threading.Thread(target=loop.run_until_complete, args=(task.run(stop),))
    thread.start()
    try:
        until(lambda: task.active)
        yield api
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()
