"""A source's columns and their types."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from fireclear.errors import Invalid, suggestion


class Type(StrEnum):
    INTEGER = "Integer"
    BIGINT = "BigInt"
    FLOAT = "Float"
    DECIMAL = "Decimal"
    STRING = "String"
    UUID = "UUID"
    BOOLEAN = "Boolean"
    TIMESTAMP = "Timestamp"
    DATE = "Date"
    TIME = "Time"
    JSON = "JSON"
    ARRAY = "Array"
    ENUM = "Enum"


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    type: Type
    enum: str = ""  # the enum's name, and its values in their order
    values: tuple[str, ...] = ()
    element: Type = Type.STRING  # the type of an array's elements, if the catalog gives it


class Schema(Struct, frozen=True):
    """The first `key_width` columns are the primary key."""

    columns: tuple[Column, ...]
    key_width: int

    @classmethod
    def of(cls, columns: Sequence[Column], primary_key: Sequence[str]) -> "Schema":
        by_name = {column.name: column for column in columns}
        for name in primary_key:
            if name not in by_name:
                raise Invalid(
                    f"the primary key '{name}' is not a column{suggestion(name, by_name)}"
                )
        key = [by_name.pop(name) for name in dict.fromkeys(primary_key)]
        return cls((*key, *by_name.values()), len(key))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def primary_key(self) -> list[str]:
        return self.names[: self.key_width]


def declared_column(name: str, type_name: str, enums: Mapping[str, Sequence[str]]) -> Column:
    """A column as a configuration file spells it."""
    if type_name in enums:
        return Column(name, Type.ENUM, type_name, tuple(enums[type_name]))
    types = [known.value for known in Type if known is not Type.ENUM]
    if type_name not in types:
        hint = suggestion(type_name, [*types, *enums]) or f"; use {', '.join(types)} or an enum"
        raise Invalid(f"column '{name}' has the unknown type '{type_name}'{hint}")
    return Column(name, Type(type_name))
