import pytest

from fireclear.local import pollers


@pytest.fixture
def worker(runtime):
    with pollers.polling(runtime):
        yield


@pytest.fixture
def runtime(parts, request):
    """A test that takes `short_claims` gets claims of under two seconds."""
    return parts.runtime(webhook_seconds=1 if "short_claims" in request.fixturenames else 10)


@pytest.fixture
def short_claims():
    """Read by `runtime`."""


@pytest.fixture
def step(runtime):
    """Handle one batch from a queue, for a test that decides when things happen."""

    def step(queue="delivery"):
        if messages := pollers.receive(runtime, queue):
            pollers.invoke(runtime, queue, messages)
        return len(messages)

    return step
