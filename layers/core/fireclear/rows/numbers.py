"""Integer, BigInt, Float and Decimal cells."""

import re
from collections.abc import Sequence
from decimal import Decimal
from math import isfinite, isinf

import msgspec

# Stricter than Python's own parsers, which accept `1_000`, digits of other scripts, and exponents
# such as `1e999999999` that would take minutes to write out.
_NUMBER = re.compile(
    r"\s*[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d{1,4})?|inf|infinity|nan)\s*",
    re.ASCII | re.IGNORECASE,
)
_PLAIN = re.compile(r"[-.0-9]*")
_MAX_DIGITS = 4000  # Python refuses to convert a much longer int to text

_INTEGERS = msgspec.json.Decoder(list[int]).decode
_FLOATS = msgspec.json.Decoder(list[float]).decode


def number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return Decimal(text)


def read_integer(text: str) -> int | None:
    if len(text) < 20 and text.isascii() and text.isdigit():
        return int(text)
    value = number(text)
    if value.is_nan():
        return None
    if value.is_infinite() or value.adjusted() >= _MAX_DIGITS or value != int(value):
        raise ValueError
    return int(value)


def read_float(text: str) -> float | None:
    if not _NUMBER.fullmatch(text):
        raise ValueError
    value = float(text)
    if isinf(value) and "i" not in text.lower():
        raise ValueError  # too large for a float
    return value if value == value else None


def read_decimal(text: str) -> Decimal | None:
    value = number(text)
    return None if value.is_nan() else value


# As one JSON list, a column converts several times faster than through `map(int, ...)`.
def read_integers(cells: Sequence[str]) -> list[int]:
    return _INTEGERS(f"[{','.join(cells)}]")


def read_floats(cells: Sequence[str]) -> list[float]:
    return _FLOATS(f"[{','.join(cells)}]")


def read_decimals(cells: Sequence[str]) -> list[Decimal]:
    if not _PLAIN.fullmatch("".join(cells)):
        raise ValueError
    return list(map(Decimal, cells))


def show_integer(text: str) -> int | str:
    value = read_integer(text)
    return "NaN" if value is None else value


def show_bigint(text: str) -> str:
    return str(show_integer(text))


def show_float(text: str) -> float | str:
    value = read_float(text)
    return value if value is not None and isfinite(value) else show_decimal(text)


def show_decimal(text: str) -> str:
    value = number(text)
    return "NaN" if value.is_nan() else f"{value:f}"


def float_or_text(text: str) -> float | str:
    """A number for JSON: a float, unless that would lose digits."""
    value = float(text)
    shortest = repr(value)
    if shortest == text or (_NUMBER.fullmatch(text) and Decimal(shortest) == Decimal(text)):
        return value
    return text
