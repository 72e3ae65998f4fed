"""JSON values and CSV cells as the text of a column. Equal keys come out as equal text."""

import json
import re
from collections.abc import Callable
from typing import Any

from fireclear.model.schema import Column, Type
from fireclear.rows.readers import UNFIT, reader
from fireclear.rows.times import timestamp_text

Writer = Callable[[Any], str | None]

# Fewer digits are more likely to be seconds, or a date such as 20270104. They are reported as not
# fitting, rather than guessed at.
_MILLISECONDS = re.compile(r"\s*-?[0-9]{11,16}\s*")

_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def writer(column: Column, is_key: bool) -> Writer:
    """A function from a value to its cell's text, or None for NULL.

    A value that does not fit is kept as text, to be reported when the row is decoded.
    """
    if column.type in (Type.STRING, Type.ENUM):
        return _text
    read, show = reader(column)[:2]
    kind = column.type
    is_nested = kind in (Type.JSON, Type.ARRAY)
    is_date_or_time = kind in (Type.TIMESTAMP, Type.DATE)
    is_zero_padded = is_key and kind is Type.DECIMAL
    native_type = {Type.INTEGER: int, Type.BIGINT: int, Type.FLOAT: float}.get(kind)

    def write(value: Any) -> str | None:
        if type(value) is native_type:
            return repr(value)
        text = _text(value)
        if not text.strip():
            return None
        try:
            if is_nested:
                return str(read(text.strip()))
            if is_date_or_time and (type(value) in (int, float) or _MILLISECONDS.fullmatch(text)):
                text = timestamp_text(round(float(text) * 1000))
            shown = show(text)
        except UNFIT:
            is_json_string = kind is Type.JSON and not text.lstrip().startswith(("{", "["))
            return _json(text) if is_json_string else _text(value)
        if is_zero_padded and "." in shown:
            return str(shown.rstrip("0").removesuffix("."))
        return "t" if shown is True else "f" if shown is False else str(shown)

    return write


def _text(value: Any) -> str:
    return _json(value) if isinstance(value, dict | list | bool) else str(value)
