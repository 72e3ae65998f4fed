import pytest

from tests.support.runtimes import on_sqlite


@pytest.fixture
def parts(tmp_path):
    """Unit tests need no emulator."""
    return on_sqlite(tmp_path)
