"""YAML parsed into a tree of strings, each with its line number.

It is built from the parser's events, because PyYAML's own loaders guess types (`no` is false, `010`
is 8), keep the last of two equal keys, and recurse without limit.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from fireclear.config.model import ConfigPath
from fireclear.errors import Invalid

MAX_DEPTH = 100  # room for the deepest condition
# Characters that aliases may add, plus the factor times the file's size.
_ALIAS_ALLOWANCE = 1_000_000
_ALIAS_FACTOR = 20

_PRINTABLE_KEY = re.compile(r"[\w .-]{1,64}")
_QUOTE_IT = "if it is text, put it in quotes"


class InvalidLine(Invalid):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(slots=True)
class YamlNode:
    value: "str | list[YamlNode] | dict[str, YamlNode]"
    line: int  # of its key, if it has one
    is_plain: bool = False  # a scalar with no quotes
    size: int = 1  # in characters, with every alias expanded

    def line_of(self, place: ConfigPath) -> int:
        """The line of this path, or of its nearest parent that exists."""
        node: Any = self
        for step in place:
            try:
                if isinstance(node.value, str):
                    break
                node = node.value[step]
            except (LookupError, TypeError):
                break
        return int(node.line)


def printable(key: object) -> str:
    """Hide an unusual key, because a typing mistake can turn a URL with a password into one."""
    return str(key) if _PRINTABLE_KEY.fullmatch(str(key)) else "..."


def parse(content: bytes) -> YamlNode:
    events = yaml.parse(content, yaml.CSafeLoader)
    builder = _Builder(events, _ALIAS_ALLOWANCE + _ALIAS_FACTOR * len(content))
    root = None
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                if root:
                    raise InvalidLine(_line(event), "a second YAML document starts here")
                root = builder.node(next(events), 0)
    except yaml.MarkedYAMLError as error:
        raise _not_yaml(error, content) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InvalidLine(line, f"{error.reason}; save the file as UTF-8") from None
    return root or YamlNode("", 1, is_plain=True)


def _not_yaml(error: Any, content: bytes) -> InvalidLine:
    line = error.problem_mark.line + 1
    cause = f"not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 != line:
        cause += f" {error.context} from line {error.context_mark.line + 1}"
    text = b"".join(content.splitlines()[line - 1 : line])
    if b"\t" in text:
        cause += "; indent with spaces, not tabs"
    elif b"${" in text:
        cause += '; inside { } or [ ], write "${NAME}" in quotes'
    return InvalidLine(line, cause)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, events: Iterator[Any], allowance: int) -> None:
        self._events = events
        self._allowance = allowance
        self._anchors: dict[str, YamlNode] = {}

    def node(self, event: Any, depth: int) -> YamlNode:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line)
        if event.tag is not None:
            raise InvalidLine(line, f"a value that starts with ! is a YAML tag; {_QUOTE_IT}")
        if isinstance(event, yaml.ScalarEvent):
            node = YamlNode(event.value, line, not event.style, 1 + len(event.value))
        elif depth >= MAX_DEPTH:
            raise InvalidLine(line, "this is nested too deep")
        elif isinstance(event, yaml.SequenceStartEvent):
            items = list(self._children(depth))
            node = YamlNode(items, line, size=1 + sum(item.size for item in items))
        else:
            node = self._mapping(line, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, depth: int) -> Iterator[YamlNode]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def _alias(self, anchor: str, line: int) -> YamlNode:
        if anchor not in self._anchors:
            raise InvalidLine(line, f"no anchor above defines this alias; {_QUOTE_IT}")
        node = self._anchors[anchor]
        self._allowance -= node.size
        if self._allowance < 0:
            raise InvalidLine(line, "aliases make this file too large")
        return YamlNode(node.value, line, node.is_plain, node.size)

    def _mapping(self, line: int, depth: int) -> YamlNode:
        fields: dict[str, YamlNode] = {}
        size = 1
        children = self._children(depth)
        for key, value in zip(children, children, strict=True):
            if not isinstance(key.value, str):
                raise InvalidLine(key.line, "a key must be text")
            if key.value in fields:
                cause = f"the key '{printable(key.value)}' is repeated from line"
                raise InvalidLine(key.line, f"{cause} {fields[key.value].line}")
            value.line = key.line
            fields[key.value] = value
            size += key.size + value.size
        if merge := fields.pop("<<", None):
            for base in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(base.value, dict):
                    raise InvalidLine(merge.line, "<< takes a mapping, or a list of them")
                for name, value in base.value.items():
                    fields.setdefault(name, value)
        return YamlNode(fields, line, size=size)
