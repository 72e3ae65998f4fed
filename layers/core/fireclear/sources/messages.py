"""What a source is asked for, and what it answers."""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import blake2b
from typing import Generic, NamedTuple, TypeVar

import msgspec

from fireclear.clock import SECOND, Micros
from fireclear.model.schema import Schema
from fireclear.model.sources import SourceConfig
from fireclear.rows.codec import Key, Row, Step

Config = TypeVar("Config", bound=SourceConfig)
Position = str  # only the kind of source that wrote it can read it


def digest(*parts: object) -> str:
    """A short name for `parts`, by which a position says what it holds for."""
    return blake2b(msgspec.json.encode(parts), digest_size=6).hexdigest()


@dataclass
class Cursor(Generic[Config]):
    """How far one source has got. The stream task keeps it current, and `follow` only reads it."""

    name: str
    config: Config
    position: Position | None = None  # everything up to here has been evaluated
    committed: Position | None = None  # and up to here is durable, so it may be acknowledged
    retain_log: bool = (
        False  # a source that may need the same log is recovering: acknowledge nothing
    )
    has_rows: bool = False  # the rows at `position` are in memory, so a resume needs no load
    time: Micros = 0  # the source's clock at `position`, from which a replay under a skew counts

    @property
    def table(self) -> str:
        return self.config.table or self.name


class Described(NamedTuple):
    """Comes first, and ends `Live`. After one with a new schema, `has_rows` is false."""

    source: str
    schema: Schema


class Load(NamedTuple):
    """Every row at one moment, never a part of them."""

    source: str
    rows: list[Row]
    time: Micros
    position: Position | None
    gap: bool  # false only if every change between the cursor's position and now was yielded
    unread: Collection[Key] = ()  # keys that exist but have no row here; their alerts stay


class Steps(NamedTuple):
    """Whole steps in order. A replay may send them before its load."""

    source: str
    steps: list[Step]
    position: Position | None


class Live(NamedTuple):
    """The rows are loaded and the replay has caught up."""

    source: str


class Down(NamedTuple):
    """This source has stopped while its connection goes on. `Described` starts it again."""

    source: str
    reason: str


class Notice(NamedTuple):
    """Something to show on a source that goes on working, such as a repeated key."""

    source: str
    text: str


class Retained(NamedTuple):
    """How much log the database keeps on our behalf."""

    source: str
    bytes: int


class ClockSkew(NamedTuple):
    """The database's clock is more than MAX_SKEW from ours, so the source runs on ours.

    Each connection sends one once it knows, even if the clocks agree, and may repeat it.
    """

    source: str
    ahead_by: Micros  # negative if it is behind, and 0 once it agrees again

    @property
    def text(self) -> str | None:
        if not self.ahead_by:
            return None
        seconds, side = abs(self.ahead_by) / SECOND, "ahead of" if self.ahead_by > 0 else "behind"
        return (
            f"the database's clock is {seconds:,.0f} s {side} fireclear's, so holds and age() "
            "use fireclear's; correct the clock that is wrong"
        )


Message = Described | Load | Steps | Live | Down | Notice | Retained | ClockSkew
