"""Check a condition, written as text or as a tree, against a source's columns."""

from typing import Any, cast

from fireclear.conditions import like, tree
from fireclear.conditions.nodes import (
    And,
    AsFloat,
    Compare,
    Comparison,
    Condition,
    Constant,
    In,
    IsNull,
    Like,
    Not,
    Or,
    Term,
    walk,
)
from fireclear.conditions.predicate import predicate
from fireclear.conditions.syntax import Syntax, refuse
from fireclear.conditions.terms import NUMBERS, Typed, age, elapsed, exact, typed, value_for
from fireclear.errors import Invalid
from fireclear.model.schema import Column, Schema, Type
from fireclear.model.triggers import TriggerFields

# Each search reads the whole value, and one for a segment with a `_` is many times slower.
MAX_SEARCHES = 500
MAX_WILDCARD_SEARCHES = 20
MAX_WILDCARD_SEGMENT = 1_000  # characters

_MIRRORED: dict[str, Comparison] = {
    "=": "=",
    "!=": "!=",
    "<": ">",
    "<=": ">=",
    ">": "<",
    ">=": "<=",
}
_DATE_TYPES = frozenset({Type.TIMESTAMP, Type.DATE})
_ALWAYS, _NEVER = And(()), Or(())
_NO_COLUMN = "this tests no column; quotes make a string, and backticks a column's name"


def check(spelling: str | dict[str, Any], schema: Schema, place: str = "fire") -> Condition:
    """A stored condition keeps working whatever it costs. For any other, use `check_new`."""
    return _condition(tree.read(spelling, place), schema)


def check_new(spelling: str | dict[str, Any], schema: Schema, place: str = "fire") -> Condition:
    """Like `check`, but also refuse patterns that would take too long on a large value."""
    condition = check(spelling, schema, place)
    searches = [like.searched(node.pattern) for node in walk(condition) if isinstance(node, Like)]
    if sum(map(bool, searches)) > MAX_SEARCHES:
        cause = f"a condition can have at most {MAX_SEARCHES} patterns with text between two %"
        raise refuse(place, cause)
    with_wildcard = [[len(each) for each in search if None in each] for search in searches]
    hint = r"; for a plain underscore, write \_"
    if sum(map(bool, with_wildcard)) > MAX_WILDCARD_SEARCHES:
        cause = f"at most {MAX_WILDCARD_SEARCHES} patterns of a condition can have _ between two %"
        raise refuse(place, cause + hint)
    if any(length > MAX_WILDCARD_SEGMENT for lengths in with_wildcard for length in lengths):
        cause = f"text with _ between two % can be at most {MAX_WILDCARD_SEGMENT:,} characters"
        raise refuse(place, cause + hint)
    return condition


def condition_faults(trigger: TriggerFields, schema: Schema | None) -> dict[str, str]:
    """What is wrong with `fire` and with `clear`. With no schema, only syntax is checked."""
    found = {}
    for place, spelling in trigger.conditions().items():
        try:
            if schema:
                check_new(spelling, schema, place)
            else:
                tree.read(spelling, place)
        except Invalid as error:
            found[place] = str(error)
    return found


def _condition(syntax: Syntax, schema: Schema) -> Condition:
    kind, place, arguments = syntax
    if kind in _MIRRORED:
        return _compare(cast(Comparison, kind), place, arguments[0], arguments[1], schema)
    if kind in ("and", "or"):
        join = And if kind == "and" else Or
        parts: list[Condition] = []
        for argument in arguments:
            part = _condition(argument, schema)
            parts += part.parts if isinstance(part, join) else [part]
        return parts[0] if len(parts) == 1 else join(tuple(parts))
    if kind == "not":
        part = _condition(arguments[0], schema)
        return part.part if isinstance(part, Not) else Not(part)
    if kind in ("in", "like", "ilike", "is_null"):
        subject, *operands = (typed(argument, schema) for argument in arguments)
        if subject.column is None:
            raise refuse(subject.place, _NO_COLUMN)
        if kind == "is_null":
            return IsNull(subject.term)
        for operand in operands:
            if operand.column:
                raise refuse(operand.place, "expected a value here, not a column")
        if kind == "in":
            column = _comparable("=", place, subject)
            values = frozenset(value_for(operand, column) for operand in operands)
            return In(subject.term, values) if values else _NEVER
        return _like(place, subject, operands[0], ignore_case=kind == "ilike")
    return _value_as_condition(typed(syntax, schema))


def _value_as_condition(subject: Typed) -> Condition:
    if subject.column and subject.column.type is Type.BOOLEAN:
        return Compare("=", subject.term, Constant(True))
    if isinstance(subject.term, Constant) and isinstance(subject.term.value, bool):
        return _ALWAYS if subject.term.value else _NEVER
    found = subject if subject.column else "a value"
    raise refuse(subject.place, f"{found} is not a condition; compare it with something")


def _like(place: str, subject: Typed, pattern: Typed, ignore_case: bool) -> Like:
    if not subject.column or subject.column.type is not Type.STRING:
        raise refuse(place, f"a pattern needs a String column, not {subject}")
    text = value_for(pattern, subject.column)
    if (len(text) - len(text.rstrip("\\"))) % 2:
        raise refuse(pattern.place, "the pattern ends in a backslash; write two to match one")
    return Like(subject.term, text, ignore_case)


def _compare(
    operator: Comparison, place: str, first: Syntax, second: Syntax, schema: Schema
) -> Condition:
    if second.kind == "age" and first.kind != "age":
        operator, first, second = _MIRRORED[operator], second, first
    if first.kind == "age":
        if operator in ("=", "!="):
            raise refuse(place, "an age equals a duration only for an instant; use > or <")
        return Compare(operator, age(first, schema), Constant(elapsed(second)))

    left, right = typed(first, schema), typed(second, schema)
    if left.column is None:
        if right.column is None:
            return _compare_constants(operator, place, left, right)
        operator, left, right = _MIRRORED[operator], right, left
    column = _comparable(operator, place, left)
    if right.column is None:
        return Compare(operator, left.term, Constant(value_for(right, column)))
    types = {column.type, right.column.type}
    is_alike = len(types) == 1 and column.values == right.column.values
    if not (is_alike or types <= NUMBERS or types <= _DATE_TYPES):
        raise refuse(place, f"cannot compare {left} with {right}")
    return Compare(operator, _comparable_term(left, types), _comparable_term(right, types))


def _compare_constants(operator: Comparison, place: str, left: Typed, right: Typed) -> Condition:
    """Evaluate `1 = 1` now. Strings are refused: one is probably a column in double quotes."""
    if any(isinstance(cast(Constant, side.term).value, str) for side in (left, right)):
        raise refuse(place, _NO_COLUMN)
    comparison = Compare(operator, Constant(exact(left)), Constant(exact(right)))
    return _ALWAYS if predicate(comparison)((), 0) else _NEVER


def _comparable(operator: Comparison, place: str, subject: Typed) -> Column:
    column = cast(Column, subject.column)
    if column.type in (Type.JSON, Type.ARRAY):
        raise refuse(place, f"{subject} can only be tested for NULL")
    if column.type is Type.BOOLEAN and operator not in ("=", "!="):
        raise refuse(place, f"{subject} has no order; test it for equality")
    return column


def _comparable_term(side: Typed, types: set[Type]) -> Term:
    is_exact = cast(Column, side.column).type in (Type.BIGINT, Type.DECIMAL)
    return AsFloat(side.term) if is_exact and Type.FLOAT in types else side.term
