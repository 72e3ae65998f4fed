import pytest

from tests.support.stack import Server


@pytest.fixture
def view(materialize):
    return materialize.view("prices", {"id": "Integer", "v": "Integer"}, "id")


@pytest.fixture
def config(view, receiver):
    return {
        "sources": {"prices": view.source()},
        "destinations": {"desk": {"url": receiver.url}},
        "triggers": [
            {"source": "prices", "name": "high", "fire": "v > 100", "destination": "desk"}
        ],
    }


@pytest.fixture
def server(tmp_path, config):
    with Server(tmp_path, config) as server:
        server.wait_until_armed("prices", "high")
        yield server
