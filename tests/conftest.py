import os
import signal
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from fireclear.backends.aws import clients
from fireclear.local import resources as local_resources
from fireclear.local.emulator import emulator, offline
from fireclear.settings import settings as fireclear_settings
from tests.support.materialize import Materialize
from tests.support.receiver import Receiver
from tests.support.tokens import API_TOKEN, READ_TOKEN

# No test may reach AWS. Until a fixture starts the emulator, the endpoint is a closed port.
os.environ |= offline("http://127.0.0.1:1") | {"SAM_CLI_TELEMETRY": "0"}

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def aws_endpoint(tmp_path_factory):
    """One emulator for the whole run."""
    with emulator(tmp_path_factory.mktemp("emulator")) as url:
        os.environ["AWS_ENDPOINT_URL"] = url
        clients.client.cache_clear()
        yield url


@pytest.fixture
def own_aws_endpoint(tmp_path):
    """An emulator for this test alone."""
    with emulator(tmp_path) as url:
        yield url


@pytest.fixture
def resources(aws_endpoint, monkeypatch):
    """An empty table, bus and queues, set up for this process. Gives their environment."""
    environment = local_resources.create(f"test-{uuid4().hex[:8]}")
    environment["FIRECLEAR_ALLOWED_RANGES"] = "127.0.0.0/8"
    local_resources.token(environment["FIRECLEAR_API_TOKEN_SECRET"], API_TOKEN)
    local_resources.token(environment["FIRECLEAR_READ_TOKEN_SECRET"], READ_TOKEN)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    fireclear_settings.cache_clear()
    yield environment
    fireclear_settings.cache_clear()


@pytest.fixture
def materialize():
    with Materialize() as server:
        yield server


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
