"""Each type of source, by the name that a configuration gives it."""

from collections.abc import Mapping
from typing import Any

from fireclear.sources import postgres
from fireclear.sources.ami import client as ami
from fireclear.sources.materialize import client as materialize
from fireclear.sources.protocol import SourceType

Registry = Mapping[str, SourceType[Any]]

SOURCE_TYPES: Registry = {"materialize": materialize, "postgres": postgres, "ami": ami}
