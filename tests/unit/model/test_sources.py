import pytest
from pydantic import ValidationError

from fireclear.model.sources import SourceConfig


def test_headers_that_would_not_fit_in_a_secret_are_refused():
    source = {"url": "ws://center", "primary_key": "id"}
    assert SourceConfig(**source, headers={"cookie": "x" * 31_000}).headers
    with pytest.raises(ValidationError, match="headers: at most 32 KB"):
        SourceConfig(**source, headers={"cookie": "x" * 66_000})
