"""LIKE and ILIKE, in time that is about linear in the length of the value.

A pattern is split at each `%` into segments, each of which matches a fixed number of characters.
The first segment must be at the start of the value, and the last at its end. Each one between
them is searched for, and its leftmost match is always good enough, so nothing is tried twice.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import methodcaller

Matcher = Callable[[str], object]  # its result is truthy for a match
Segment = Sequence[str | None]  # characters, with None for `_`
Find = Callable[[str, int, int], int]  # like str.find: a value, a start and an end

# A regex tries a whole segment at every position, so it costs the product of the two lengths. It
# is used only when one of them is small.
SHORT_VALUE = 128
_SHORT_SEGMENT = 24

_PREFIX = re.compile(r"[^%_\\]*%")
_TOKEN = re.compile(r"\\?.", re.DOTALL)

# Lower-case letters that share their capital with another, each followed by that other letter.
_VARIANTS = re.findall(
    r"(\S)(\S)",
    "\u0131i \u017fs \u00b5\u03bc \u0345\u03b9 \u1fbe\u03b9 \u1fd3\u0390 \u1fe3\u03b0 "
    "\u03d0\u03b2 \u03f5\u03b5 \u03d1\u03b8 \u03f0\u03ba \u03d6\u03c0 \u03f1\u03c1 "
    "\u03c2\u03c3 \u03d5\u03c6 \u1c80\u0432 \u1c81\u0434 \u1c82\u043e \u1c83\u0441 "
    "\u1c84\u0442 \u1c85\u0442 \u1c86\u044a \u1c87\u0463 \u1c88\ua64b \u1e9b\u1e61 \ufb05\ufb06",
)
_has_variant = re.compile(f"[{''.join(dict(_VARIANTS))}]").search


def segments(pattern: str) -> list[Segment]:
    found: list[list[str | None]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == "%":
            found.append([])
        else:
            found[-1].append(None if token == "_" else token[-1])
    return [*found]


def searched(pattern: str) -> list[Segment]:
    """The segments between two `%`, which can be anywhere in a value."""
    return [segment for segment in segments(pattern)[1:-1] if segment]


def regex_matcher(pattern: str, ignore_case: bool) -> Matcher:
    """The quickest for a short value, and for any value if no segment is searched for."""
    if not ignore_case and _PREFIX.fullmatch(pattern):
        return methodcaller("startswith", pattern[:-1])  # far cheaper to make than a regex
    first, *rest = segments(pattern)
    if not rest:
        return _compile(_regex(first), ignore_case).fullmatch
    middle, last = searched(pattern), rest[-1]
    if not first and not last and len(middle) == 1:
        return _compile(_regex(middle[0]), ignore_case).search
    leftmost = "".join(f"(?>.*?{_regex(segment)})" for segment in middle)
    # Jump to the end of the value and look back, rather than try the segment at every position.
    ending = f".{{{len(last)},}}+(?<={_regex(last)})" if last else ""
    return _compile(_regex(first) + leftmost + ending, ignore_case).match


def linear_matcher(pattern: str, ignore_case: bool) -> Matcher:
    """For a long value, and a pattern that has a `%`."""
    first, *middle, last = segments(fold_case(pattern) if ignore_case else pattern)
    starts, ends = (_compile(_regex(each), ignore_case).match for each in (first, last))
    searches = [(_finder(segment), len(segment)) for segment in middle if segment]

    def matches(value: str) -> bool:
        if not starts(value):
            return False
        start, end = len(first), len(value) - len(last)
        if end < start or not ends(value, end):
            return False
        if ignore_case:
            value = fold_case(value)
        for find, length in searches:
            start = find(value, start, end)
            if start < 0:
                return False
            start += length
        return True

    return matches


@lru_cache(maxsize=2)  # all the patterns of a condition are tried on the same value
def fold_case(text: str) -> str:
    """Make letters equal exactly when re.IGNORECASE takes them to be. The length is unchanged."""
    folded = text.replace("\u0130", "i").lower()  # the only capital that lower() makes two of
    if not folded.isascii() and _has_variant(folded):
        for variant, letter in _VARIANTS:
            folded = folded.replace(variant, letter)
    return folded


def _finder(segment: Segment) -> Find:
    if None not in segment:
        text = "".join(filter(None, segment))
        return lambda value, start, end: value.find(text, start, end)
    if len(segment) > _SHORT_SEGMENT:
        return partial(_shift_and, *_bit_masks(segment), len(segment))
    search = _compile(_regex(segment)).search
    return lambda value, start, end: found.start() if (found := search(value, start, end)) else -1


def _bit_masks(segment: Segment) -> tuple[dict[str, int], int]:
    """For each character, the positions in the segment that it matches. Then those of the `_`s."""
    wildcards = sum(1 << at for at, character in enumerate(segment) if character is None)
    masks: dict[str, int] = {}
    for at, character in enumerate(segment):
        if character is not None:
            masks[character] = masks.get(character, wildcards) | 1 << at
    return masks, wildcards


def _shift_and(
    masks: dict[str, int], wildcards: int, length: int, value: str, start: int, end: int
) -> int:
    """Bit n of `state` is set while the latest n + 1 characters match the start of the segment."""
    if end - start < length:
        return -1
    state, complete, mask_of = 0, 1 << length - 1, masks.get
    for at in range(start, end):
        state = (state << 1 | 1) & mask_of(value[at], wildcards)
        if state >= complete:
            return at + 1 - length
    return -1


def _compile(regex: str, ignore_case: bool = False) -> re.Pattern[str]:
    return re.compile(regex, re.DOTALL | re.IGNORECASE if ignore_case else re.DOTALL)


def _regex(segment: Segment) -> str:
    return "".join("." if character is None else re.escape(character) for character in segment)
