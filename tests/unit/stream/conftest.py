import pytest

from tests.support.supervised import Supervised


@pytest.fixture
def stack(runtime):
    return Supervised(runtime)
