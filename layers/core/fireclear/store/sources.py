"""Which sources there are. One small partition holds all that the stream task polls for.

A source's item outlives it, without a configuration, because its numbers never restart.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from uuid import uuid4

import msgspec

from fireclear.backends.aws import clients
from fireclear.model.schema import Schema
from fireclear.model.sources import SourceConfig, source_config
from fireclear.settings import settings
from fireclear.store import table
from fireclear.store.table import Action, Item, ItemKey

PARTITION = "sources"
_SECRET_FIELDS = {"url", "headers"}


class Sealed(NamedTuple):
    """A configuration whose URL and headers rest in a secret that never changes."""

    public: str
    secret: str

    @property
    def type(self) -> str:
        return str(json.loads(self.public)["type"])

    def open(self) -> SourceConfig:
        reply = clients.client("secretsmanager").get_secret_value(SecretId=self.secret)
        return source_config(json.loads(self.public) | json.loads(reply["SecretString"]))

    def without_secrets(self) -> SourceConfig:
        return source_config(json.loads(self.public) | {"url": "sealed"})

    def destroy(self) -> None:
        secrets = clients.client("secretsmanager")
        secrets.delete_secret(SecretId=self.secret, ForceDeleteWithoutRecovery=True)


class SourceRecord(NamedTuple):
    name: str
    config: Sealed | None  # None for a built-in source, and for one that was removed
    changes: int  # the length of its log of trigger changes
    triggers: int
    described: Schema | None = None  # what the catalog said when the configuration was saved


class SourceJob(NamedTuple):
    """Work that only the stream task can do, because only it can reach the source."""

    key: ItemKey
    kind: str  # "describe" a source that is not saved yet, or "release" one that is gone
    name: str
    config: Sealed


def key(name: str) -> ItemKey:
    return PARTITION, f"source#{name}"


def get(name: str) -> SourceRecord:
    return _source(table.get(key(name)) or {"sk": key(name)[1]})


def read() -> tuple[list[SourceRecord], list[SourceJob]]:
    sources, jobs = [], []
    for item in table.query(PARTITION):
        kind, name, *_ = item["sk"].split("#")
        if kind == "source":
            sources.append(_source(item))
        elif "answer" not in item:
            config = Sealed(item["config"], item["secret"])
            jobs.append(SourceJob((PARTITION, item["sk"]), kind, name, config))
    return sources, jobs


def save(old: SourceRecord, config: SourceConfig, described: Schema | None = None) -> None:
    """Set a source's configuration. Raises Refused if `old` is out of date."""
    new = seal(old.name, config)
    change = "SET #config = :config, #secret = :secret, #described = :described"
    schema = msgspec.json.encode(described).decode()
    values = {"config": new.public, "secret": new.secret, "described": schema}
    try:
        if old.config:
            write = table.update(
                key(old.name), change, "#secret = :old", old=old.config.secret, **values
            )
            table.write(write, table.put(job("release", old.name, old.config)))
        else:
            when = "attribute_not_exists(#secret)"
            table.write(table.update(key(old.name), change, when, **values))
    except table.Refused:
        if get(old.name).config != new:  # otherwise a repeat of the write met its own result
            new.destroy()
            raise


def remove(name: str, config: Sealed) -> None:
    """Raises Refused if it has another configuration by now, or any trigger."""
    when = "#secret = :old AND (attribute_not_exists(#triggers) OR #triggers = :none)"
    change = "REMOVE #config, #secret, #described"
    write = table.update(key(name), change, when, old=config.secret, none=0)
    try:
        table.write(write, table.put(job("release", name, config)))
    except table.Refused:
        if get(name).config:
            raise


def count(old: SourceRecord, changes: int, triggers: int) -> Action:
    """Set the counters. Refused if they have moved, or the source was removed."""
    when = "(attribute_not_exists(#changes) OR #changes = :old)"
    when += " AND attribute_exists(#secret)" if old.config else ""
    change = "SET #changes = :changes, #triggers = :triggers"
    return table.update(
        key(old.name), change, when, old=old.changes, changes=changes, triggers=triggers
    )


def seal(name: str, config: SourceConfig) -> Sealed:
    secret = f"{settings().stack}/sources/{name}-{uuid4().hex[:12]}"
    text = config.model_dump_json(include=_SECRET_FIELDS)
    clients.client("secretsmanager").create_secret(Name=secret, SecretString=text)
    return Sealed(config.model_dump_json(exclude=_SECRET_FIELDS), secret)


def job(kind: str, name: str, config: Sealed) -> Item:
    sk = f"{kind}#{name}#{uuid4().hex}"
    return {"pk": PARTITION, "sk": sk, "config": config.public, "secret": config.secret}


def answer(job: SourceJob, text: str) -> None:
    """Reply to a `describe`, unless whoever asked has given up and deleted it."""
    table.write(table.update(job.key, "SET #answer = :text", "attribute_exists(#pk)", text=text))


@contextmanager
def asking(name: str, config: SourceConfig) -> Iterator[ItemKey]:
    """Keep a `describe` job open. Its `answer` appears on the item whose key this gives."""
    sealed = seal(name, config)
    item = job("describe", name, sealed)
    item["expires"] = table.expiry(1)
    try:
        table.write(table.put(item))
        yield PARTITION, item["sk"]
    finally:
        table.write(table.delete((PARTITION, item["sk"])))
        sealed.destroy()


def _source(item: Item) -> SourceRecord:
    config = Sealed(item["config"], item["secret"]) if "config" in item else None
    name = item["sk"].partition("#")[2]
    described = msgspec.json.decode(item.get("described", "null"), type=Schema | None)
    return SourceRecord(name, config, item.get("changes", 0), item.get("triggers", 0), described)
