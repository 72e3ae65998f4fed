"""Changes, encoded and framed once for all the subscribers that want them in the same shape."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Protocol

from fireclear.engine.watch import RowChange
from fireclear.web.live.client_socket import header

BATCH_CHANGES = 1_000  # a few milliseconds of encoding

_CHANGE_BYTES = 200  # what Python spends on a change beside its text


class Encoder(Hashable, Protocol):
    """Encoders that compare equal give the same bytes."""

    def encode(self, changes: Sequence[RowChange]) -> list[bytes]:
        """JSON messages without their closing brace, which comes after the subscription's id."""


class MessageBatch:
    def __init__(self, changes: Sequence[RowChange], encoder: Encoder) -> None:
        self.is_encoded = False
        self._changes = changes
        self._encoder = encoder
        self._texts: list[bytes] = []  # each ends with a message: once framed, it is not kept twice
        self._lengths: list[int] = []
        self._framed: dict[int, list[bytes]] = {}

    def encode(self) -> None:
        if not self.is_encoded:
            self._texts, self._changes = self._encoder.encode(self._changes), ()
            self._lengths, self.is_encoded = list(map(len, self._texts)), True

    @cached_property
    def size(self) -> int:
        """About how many bytes it takes to keep this waiting."""
        if self.is_encoded:
            return sum(self._lengths)
        _, before, after = self._changes[0]
        return len(self._changes) * (len(before or after or "") + _CHANGE_BYTES)

    def frames(self, ending: bytes) -> bytes:
        """A frame's header depends only on its length, so ids of one length share the headers."""
        extra = len(ending)
        if extra not in self._framed:
            self.encode()
            messages = zip(self._texts, self._lengths, strict=False)
            self._texts = [header(length + extra) + text[-length:] for text, length in messages]
            self._texts.append(b"")
            self._framed[extra] = self._texts
        return ending.join(self._framed[extra])
