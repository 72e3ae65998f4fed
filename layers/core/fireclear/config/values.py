"""A document's text as values, with the environment filled in."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from fireclear.config.document import MAX_DEPTH, InvalidLine, YamlNode
from fireclear.config.model import ConfigPath
from fireclear.errors import Invalid
from fireclear.rows.numbers import float_or_text

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True}
_BOOLEANS |= {"false": False, "False": False, "FALSE": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?")

_MATERIALIZE = ("localhost", "6875", "materialize", "materialize", "materialize")  # as tycostream
_POSTGRES = ("localhost", "5432", "postgres", "", "postgres")
_PARTS = ("HOST", "PORT", "USER", "PASSWORD", "NAME")


def values(node: YamlNode, environment: Mapping[str, str], place: ConfigPath = ()) -> Any:
    """Scalars stay text for the models to convert, except in tree conditions, which have none."""
    if len(place) > MAX_DEPTH:
        raise InvalidLine(node.line, "this is nested too deep")
    if isinstance(node.value, dict):
        return {key: values(each, environment, (*place, key)) for key, each in node.value.items()}
    if isinstance(node.value, list):
        return [values(each, environment, (*place, at)) for at, each in enumerate(node.value)]
    if node.is_plain and node.value in _NULLS:
        return None
    text = (
        _expand_variables(node.value, node.line, environment) if "${" in node.value else node.value
    )
    in_tree = len(place) > 3 and place[0] == "triggers" and place[2] in ("fire", "clear")
    return _literal(text) if node.is_plain and in_tree else text


def _expand_variables(text: str, line: int, environment: Mapping[str, str]) -> str:
    def fill(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if not match[1]:
            raise InvalidLine(line, "write a variable as ${NAME}, or $${ for the characters ${")
        try:
            return environment[match[1]]
        except KeyError:
            raise InvalidLine(line, f"the environment variable {match[1]} is not set") from None

    return _VARIABLE.sub(fill, text)


def _literal(text: str) -> Any:
    """Read it as JSON would.

    A number too precise for a float stays text, which conditions accept.
    """
    if number := _NUMBER.fullmatch(text):
        return float_or_text(text) if number[1] or number[2] else int(text)
    return _BOOLEANS.get(text, text)


def database_url(is_postgres: bool, environment: Mapping[str, str]) -> str:
    """Build a URL from the DATABASE_ environment variables."""
    host, port, user, password, name = (
        environment.get(f"DATABASE_{part}") or default
        for part, default in zip(_PARTS, _POSTGRES if is_postgres else _MATERIALIZE, strict=True)
    )
    if not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65_536):
        raise Invalid("DATABASE_PORT must be a number from 1 to 65535")
    is_ipv6 = re.fullmatch(r"\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?", host)
    host = f"[{host.strip('[]')}]" if is_ipv6 else quote(host, safe="")
    login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    return f"postgresql://{login}@{host}:{port}/{quote(name, safe='')}"
