"""A CSV or JSON Lines file as columns of text, some thousands of records at a time."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple, TextIO

import msgspec

from fireclear.errors import Invalid

CHUNK = 2_000
MAX_CELL = 16_000_000  # characters

_TITLE_LINES = 20
_LINE_END = re.compile(r"\r\n?|\n")
# A Decimal keeps every digit of a number, and is still written back as one.
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


class BadLine(Invalid):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Chunk(NamedTuple):
    lines: Sequence[int]  # the line on which each record starts
    columns: dict[str, Sequence[Any]]  # text; JSON can also give None, or UNSET if missing
    is_json: bool


class NameMatcher:
    """Matches a file's names to the wanted ones, whatever their case and spacing."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self._loose = {_normalized(name): name for name in wanted}

    def of(self, names: Iterable[str]) -> list[str]:
        return [
            name if name in self._wanted else self._loose.get(_normalized(name), name.strip())
            for name in names
        ]

    def of_unique(self, names: Iterable[str], line: int) -> list[str]:
        matched = self.of(names)
        for name in self._wanted:
            if matched.count(name) > 1:
                raise BadLine(line, f"the column '{name}' is there twice; remove or rename one")
        return matched


def _normalized(name: str) -> str:
    return "_".join(name.casefold().split())


def chunks(file: TextIO, names: NameMatcher, key: Sequence[str]) -> Iterator[Chunk]:
    lines = _decoded(file)
    top = list(islice(lines, _TITLE_LINES))
    start = "".join(top).lstrip()
    if not start:
        raise BadLine(1, "the file is empty")
    if "\0" in start[:4] or start.startswith("PK\3\4"):
        raise BadLine(1, "this is not text; save it as CSV in UTF-8, or give its --encoding")
    if start.startswith("["):
        raise BadLine(1, "this is one JSON array; write one object on each line: jq -c '.[]'")
    if start.startswith("{"):
        return _json_chunks(chain(top, lines), names)
    skipped, delimiter = _find_header(top, names, key)
    return _csv_chunks(chain(top[skipped:], lines), skipped, delimiter, names)


def _decoded(file: TextIO) -> Iterator[str]:
    def blocks() -> Iterator[list[str]]:
        count = 0
        while True:
            block: list[str] = []
            try:
                block.extend(islice(file, CHUNK))
            except UnicodeError as error:
                before = (
                    error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                )
                raise BadLine(
                    count + len(block) + before.count(b"\n") + 1,
                    f"this is not {file.encoding.removesuffix('-sig')} text; save the file as "
                    "UTF-8, or give its --encoding, such as cp1252 or utf-16",
                ) from None
            if not block:
                return
            count += len(block)
            yield block

    return chain.from_iterable(blocks())


def _find_header(top: list[str], names: NameMatcher, key: Sequence[str]) -> tuple[int, str]:
    """The first line that names the key's columns, and the delimiter with which it does."""
    for at, line in enumerate(top):
        splits = {mark: _split(line, mark) for mark in ",;\t|"}
        fitting = [mark for mark, cells in splits.items() if set(key) <= set(names.of(cells))]
        if fitting:
            return at, max(fitting, key=lambda mark: len(splits[mark]))
    raise BadLine(
        1,
        f"no header names the primary key ({', '.join(key)}); the file starts with "
        f"{top[0].strip()[:80]!r}. Start it with the columns' names, or with a JSON object",
    )


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _csv_chunks(
    lines: Iterator[str], skipped: int, delimiter: str, names: NameMatcher
) -> Iterator[Chunk]:
    csv.field_size_limit(MAX_CELL)
    heading = next(lines)
    header = names.of_unique(_split(heading, delimiter), skipped + 1)
    while not header[-1]:
        header.pop()
    is_spaced = f"{delimiter} " in heading  # otherwise a leading space may be part of the text
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    while True:
        first = skipped + reader.line_num + 2
        records: list[list[str]] = []
        try:
            records.extend(islice(reader, CHUNK))
        except csv.Error as error:
            cause = f'{error}; put a cell in "quotes", and write a quote inside it twice'
            raise BadLine(_starts(records, first)[-1], cause) from None
        if not records:
            return
        starts: Sequence[int] = range(first, skipped + reader.line_num + 2)
        if len(starts) != len(records):
            starts = _starts(records, first)[:-1]
        columns = list(zip(*records, strict=False))
        is_even = len(columns) == len(header) == max(map(len, records))
        if not (is_even and all(map(str.strip, columns[0]))):
            starts, records = _without_blanks(starts, records, len(header))
            columns = list(zip(*records, strict=True))
        if records:
            yield Chunk(starts, dict(zip(header, columns, strict=True)), is_json=False)


def _starts(records: list[list[str]], first: int) -> list[int]:
    heights = (1 + len(_LINE_END.findall(",".join(record))) for record in records)
    return list(accumulate(heights, initial=first))


def _without_blanks(
    starts: Sequence[int], records: list[list[str]], width: int
) -> tuple[list[int], list[list[str]]]:
    """Remove the empty rows and the empty trailing cells that spreadsheets leave."""
    kept = {}
    for line, record in zip(starts, records, strict=True):
        if "".join(record).strip():
            if len(record) < width or "".join(record[width:]).strip():
                raise BadLine(
                    line,
                    f"{','.join(record)[:80]!r} does not have the header's {width} cells;"
                    " give every cell, and put one that holds the delimiter in quotes",
                )
            kept[line] = record[:width]
    return list(kept), list(kept.values())


def _json_chunks(lines: Iterator[str], names: NameMatcher) -> Iterator[Chunk]:
    first = 1
    while some := list(islice(lines, CHUNK)):
        starts: Sequence[int] = range(first, first + len(some))
        first += len(some)
        try:
            objects = list(map(_decode, some))
        except (ValueError, ArithmeticError, RecursionError):
            filled = {at: line for at, line in zip(starts, some, strict=True) if line.strip()}
            starts, objects = list(filled), [_object(*each) for each in filled.items()]
        if objects:
            found = list(dict.fromkeys(chain.from_iterable(objects)))
            columns = [
                _texts([each.get(name, msgspec.UNSET) for each in objects]) for name in found
            ]
            matched = names.of_unique(found, starts[0])
            yield Chunk(starts, dict(zip(matched, columns, strict=True)), is_json=True)


def _object(line: int, text: str) -> dict[str, Any]:
    try:
        return _decode(text)
    except (ValueError, ArithmeticError, RecursionError) as error:
        cause = f"{text.strip()[:60]!r}: {error}; write one JSON object on each line"
        raise BadLine(line, cause) from None


def _texts(values: list[Any]) -> Sequence[Any]:
    kinds = set(map(type, values))
    if kinds <= {str, int, Decimal}:
        return values if kinds == {str} else list(map(str, values))
    return [
        value
        if value is None or value is msgspec.UNSET or type(value) is str
        else _encode(value).decode()
        for value in values
    ]
