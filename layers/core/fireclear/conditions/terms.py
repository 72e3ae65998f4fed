"""Works out the type of each term, and converts literals to the type of their column."""

from contextlib import suppress
from decimal import Decimal
from math import isinf
from typing import Any, NamedTuple, cast

from fireclear.clock import duration
from fireclear.conditions.arithmetic import OPERATIONS, as_float
from fireclear.conditions.nodes import Abs, Age, Arithmetic, Cell, Constant, Term
from fireclear.conditions.syntax import Syntax, refuse
from fireclear.errors import Invalid, quoted, suggestion
from fireclear.model.schema import Column, Schema, Type
from fireclear.rows.numbers import number
from fireclear.rows.readers import UNFIT, misfit, reader

NUMBERS = frozenset({Type.INTEGER, Type.BIGINT, Type.FLOAT, Type.DECIMAL})

_MAX_EXPONENT = 1000
_EXAMPLES = {
    Type.TIMESTAMP: "; write one like '2027-01-04T10:30:00Z'",
    Type.DATE: "; write one like '2027-01-04'",
    Type.TIME: "; write one like '10:30:00'",
    Type.BOOLEAN: "; write true or false, without quotes",
    Type.STRING: "; put it in quotes",
    Type.ENUM: "; put it in quotes",
}
_DURATION_ONLY = "a duration can only be compared with age(column), as in age(updated_at) > 30s"


class Typed(NamedTuple):
    """A term with its type. A literal has no `column`, and its value is not yet converted."""

    term: Term
    column: Column | None  # for a calculation, a nameless column of the result's type
    place: str

    def __str__(self) -> str:
        assert self.column
        if not self.column.name:
            return "a number"
        return f"the {self.column.enum or self.column.type} column {quoted(self.column.name)}"


def typed(syntax: Syntax, schema: Schema) -> Typed:
    kind, place, arguments = syntax
    if kind == "name":
        for at, column in enumerate(schema.columns):
            if column.name == arguments[0]:
                return Typed(Cell(at), column, place)
        hint = suggestion(arguments[0], schema.names)
        hint = hint or f"; the columns are {', '.join(schema.names[:30])}"
        raise refuse(place, f"unknown column {quoted(arguments[0])}{hint}")
    if kind == "literal":
        if arguments[0] is None:
            raise refuse(place, "nothing equals NULL; use IS NULL")
        return Typed(Constant(arguments[0]), None, place)
    if kind in OPERATIONS:
        return _calculate(kind, place, *(_numeric(each, schema) for each in arguments))
    if kind in ("positive", "negative", "abs"):
        operand = _numeric(arguments[0], schema)
        if kind == "positive":
            return operand
        if isinstance(operand.term, Constant):
            # The copy_ methods below do not round, as `-` would.
            value = Decimal(operand.term.value)
            value = value.copy_abs() if kind == "abs" else value.copy_negate()
            return Typed(Constant(value), None, place)
        if kind == "negative":
            return _calculate("*", place, Typed(Constant(-1), None, place), operand)
        return Typed(Abs(operand.term), _result(operand), place)
    if kind in ("age", "duration"):
        raise refuse(place, _DURATION_ONLY)
    raise refuse(place, "expected a column or a value here, not a condition")


def _numeric(syntax: Syntax, schema: Schema) -> Typed:
    operand = typed(syntax, schema)
    if operand.column is None:
        return Typed(Constant(exact(operand)), None, operand.place)
    if operand.column.type not in NUMBERS:
        hint = "; use age(column) for elapsed time" if operand.column.type is Type.TIMESTAMP else ""
        raise refuse(operand.place, f"arithmetic needs numbers, not {operand}{hint}")
    return operand


def _result(*operands: Typed) -> Column:
    is_float = any(each.column and each.column.type is Type.FLOAT for each in operands)
    return Column("", Type.FLOAT if is_float else Type.DECIMAL)


def _calculate(operator: Any, place: str, left: Typed, right: Typed) -> Typed:
    if isinstance(left.term, Constant) and isinstance(right.term, Constant):
        value = OPERATIONS[operator](left.term.value, right.term.value)
        if value is None:
            raise refuse(place, "this calculation has no result")
        return Typed(Constant(value), None, place)
    result = _result(left, right)
    terms = [
        Constant(value_for(side, result)) if side.column is None else side.term
        for side in (left, right)
    ]
    return Typed(Arithmetic(operator, *terms), result, place)


def exact(literal: Typed) -> int | Decimal:
    """The exact value of a number or numeric string. A whole one is an int, for speed."""
    written = cast(Constant, literal.term).value
    if type(written) is int and written.bit_length() < 64:
        return written
    try:
        value = Decimal(written) if type(written) in (int, Decimal) else number(str(written))
    except ValueError:
        shown = quoted(written) if isinstance(written, str) else str(written).lower()
        raise refuse(literal.place, f"{shown} is not a number") from None
    if value.is_nan():
        raise refuse(literal.place, "NaN counts as NULL, so test for that instead")
    if value and abs(value.adjusted()) > _MAX_EXPONENT:
        raise refuse(literal.place, "the number is out of range")
    return int(value) if value.is_finite() and value == value.to_integral_value() else value


def value_for(literal: Typed, column: Column) -> Any:
    """Convert a literal to the form that the column's values have."""
    written = cast(Constant, literal.term).value
    if column.type is Type.FLOAT:
        if type(written) is float:
            return written
        whole = exact(literal)
        value = cast(float, as_float(whole))
        if isinf(value) and whole != value:
            raise refuse(literal.place, "the number is out of range for a Float")
        return value
    if column.type in NUMBERS:
        return exact(literal)
    if column.type is Type.BOOLEAN:
        if isinstance(written, bool):
            return written
    elif isinstance(written, str):
        with suppress(*UNFIT):
            return reader(column).read(written)
    hint = _EXAMPLES.get(column.type, "")
    if column.type is Type.ENUM and isinstance(written, str):
        hint = suggestion(written, column.values) or f"; use {', '.join(column.values[:30])}"
    raise refuse(literal.place, misfit(written, column) + hint)


def age(syntax: Syntax, schema: Schema) -> Age:
    subject = typed(syntax.arguments[0], schema)
    if not isinstance(subject.term, Cell) or cast(Column, subject.column).type != Type.TIMESTAMP:
        found = f", not {subject}" if subject.column else ""
        raise refuse(subject.place, f"age() needs a Timestamp column{found}")
    return Age(subject.term.column)


def elapsed(syntax: Syntax) -> int:
    """The duration that an age is compared with, in microseconds."""
    kind, place, (value, *_) = syntax
    if kind == "duration":
        return int(value)
    if kind == "negative":
        return -elapsed(value)
    if kind == "literal" and (isinstance(value, str) or str(value) == "0"):
        with suppress(Invalid):
            return duration(str(value))
    raise refuse(place, "age() can only be compared with a duration, such as 30s, 5m or 2h")
