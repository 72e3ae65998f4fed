"""What the configuration file held when a server last applied it at its start."""

from collections.abc import Mapping
from secrets import token_hex
from typing import NamedTuple

from fireclear.backends.backend import Secrets
from fireclear.backends.table import Delete, Put
from fireclear.errors import SecretMissing
from fireclear.store.items import Items, Write, keyed

_PARTITION = "applied"
_COMPLETE = "applied_file", "complete"


class AppliedEntry(NamedTuple):
    digest: str  # of the file's entry
    version: str  # of the stored record that matched it, or empty if none did


class Applied:
    def __init__(self, items: Items, secrets: Secrets, stack: str) -> None:
        self._items, self._secrets, self._key_name = items, secrets, f"{stack}/file-key"

    def key(self) -> bytes:
        """For the digests. Without one, they would let a reader of the table test passwords."""
        try:
            return bytes.fromhex(self._secrets.get(self._key_name))
        except SecretMissing:
            self._secrets.put(self._key_name, key := token_hex(32))
            return bytes.fromhex(key)

    def read(self) -> dict[str, AppliedEntry] | None:
        """By the entries' names. None if no file has been applied."""
        return self._entries() if self._items.get(_COMPLETE) else None

    def save(self, entries: Mapping[str, AppliedEntry]) -> None:
        old = self._entries()
        writes = [Write([Delete((_PARTITION, name))]) for name in old if name not in entries]
        for name, entry in entries.items():
            if entry != old.get(name):
                writes.append(Write([Put(keyed((_PARTITION, name), **entry._asdict()))]))
        self._items.write_each(writes)
        self._items.write(Put(keyed(_COMPLETE)))

    def _entries(self) -> dict[str, AppliedEntry]:
        items = self._items.query(_PARTITION)
        return {item["sk"]: AppliedEntry(item["digest"], item["version"]) for item in items}
