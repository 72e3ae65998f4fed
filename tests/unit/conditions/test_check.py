import subprocess
import sys
from datetime import datetime
from functools import reduce

import pytest

from fireclear.clock import SECOND, from_datetime
from fireclear.conditions import nodes, tree
from fireclear.conditions.check import check
from fireclear.conditions.predicate import predicate, value_of
from fireclear.errors import Invalid
from fireclear.model.schema import Schema, declared_column
from fireclear.rows.codec import Codec

COLUMNS = {
    "id": "Integer",
    "size": "Integer",
    "max_size": "Integer",
    "big": "BigInt",
    "price": "Float",
    "amount": "Decimal",
    "desk": "String",
    "odd `name`": "String",
    "order_id": "UUID",
    "halted": "Boolean",
    "at": "Timestamp",
    "day": "Date",
    "opens": "Time",
    "extra": "JSON",
    "rank": "rank",
}
ENUMS = {"rank": ["silver", "gold", "diamond"]}
SCHEMA = Schema.of([declared_column(*column, ENUMS) for column in COLUMNS.items()], ["id"])
CODEC = Codec(SCHEMA)
NOON = from_datetime(datetime(2027, 1, 4, 12))
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def values(**row):
    batch = CODEC.decode([CODEC.encode(row)], range(len(COLUMNS)))
    assert not batch.unfit
    return next(zip(*batch.columns, strict=True))


def truth(spelling, now=NOON, **row):
    condition, cells = check(spelling, SCHEMA), values(**row)
    answers = predicate(condition)(cells, now), predicate(nodes.Not(condition))(cells, now)
    return {(True, False): True, (False, True): False, (False, False): None}[answers]


def test_a_column_beside_or_is_anded_with_it():
    fire = {"desk": {"_eq": "FX"}, "_or": [{"size": {"_gt": 100}}, {"price": {"_gt": 100}}]}
    assert truth(fire, desk="EQ", size=101) is False
    assert truth(fire, desk="FX", size=101) is True


def test_null_and_nan_and_division_by_zero_are_unknown():
    assert truth("price > 100", price=None) is None
    assert truth("price != 100", price="NaN") is None
    assert truth("price IS NULL", price="NaN") is True
    assert truth("price - price = 0", price="Infinity") is None
    assert truth("amount - amount = 0", amount="Infinity") is None
    for column in "size", "price", "amount":
        assert truth(f"1 / {column} > 0", **{column: 0}) is None


def test_bigint_and_decimal_compare_exactly():
    for fire in {"big": {"_gt": "9007199254740992"}}, "big > 9007199254740992":
        assert truth(fire, big=9007199254740993) is True
        assert truth(fire, big=9007199254740992) is False
    assert truth({"amount": {"_eq": 0.1}}, amount="0.10") is True
    assert truth("amount + 0.2 = 0.3", amount="0.1") is True
    long = "1." + "0" * 40 + "1"
    assert truth(f"abs(amount) > 1 AND amount = -{long} AND -amount = {long}", amount=f"-{long}")
    assert truth("size / 2 = 3.5 AND size > 6.5 AND size IN (7.0, '8')", size=7) is True


def test_a_float_column_compares_as_a_float():
    assert truth("price = 0.1 AND price IN (0.1) AND price = amount", price=0.1, amount="0.1")
    assert truth("price * amount = 1", price=0.5, amount=2) is True
    assert truth("price * big > 1", price=0.5, big=10**400) is True
    assert truth({"price": {"_lt": "Infinity"}}, price=1e308) is True


def test_awkward_text_stays_text():
    text = "a\tb\nc\\d'e\"f😀 {0} ') or __import__('os')"
    assert truth({"desk": {"_eq": text}}, desk=text) is True
    assert truth("desk = '{}'".format(text.replace("'", "''")), desk=text) is True
    assert truth(r'desk == "a\tb\\\"\ud83d\ude00"', desk='a\tb\\"😀') is True
    assert truth("`odd ``name``` = 'x'", **{"odd `name`": "x"}) is True


def test_two_columns_can_be_compared():
    assert truth("size > max_size", size=5, max_size=5) is False
    assert truth("size > max_size", size=5, max_size=4) is True
    assert nodes.columns(check("abs(size) > 2 * max_size OR age(at) > 1s", SCHEMA)) == {1, 2, 10}


def test_literals_take_the_type_of_their_column():
    assert truth("rank > 'gold'", rank="diamond") is True
    assert truth("rank > 'gold'", rank="silver") is False
    assert truth(f"order_id = '{ID.upper()}'", order_id=ID) is True
    assert truth("at = '2027-01-04T13:00:00+01:00' AND at > '2027-01-04'", at=NOON // 1000) is True
    assert truth("day = '2027-01-04' AND day < at", day="2027-01-04", at=NOON // 1000) is True
    assert truth("opens BETWEEN '9:30' AND '16:00'", opens="16:00:00") is True


def test_age_turns_true_by_the_clock_alone():
    at = NOON // 1000
    assert truth("age(at) > 30s", now=NOON + 30 * SECOND, at=at) is False
    assert truth("age(at) > 30s", now=NOON + 30 * SECOND + 1, at=at) is True
    assert truth("age(at) BETWEEN -5m AND 0", now=NOON - SECOND, at=at) is True
    assert truth("age(at) > 30s", at="-infinity") is True
    assert truth("age(at) > 30s", at=None) is None


def test_a_term_has_a_value_of_its_own():
    term = check("abs(size) * 2 > 0", SCHEMA).left
    assert [value_of(term)(values(size=size), 0) for size in (-3, None)] == [6, None]


def test_an_empty_list_holds_nothing_not_even_null():
    assert truth({"size": {"_in": []}}, size=None) is False
    assert truth({"size": {"_nin": []}}, size=None) is True


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('!halted && (desk == "FX" || size != 1)', "not halted AnD (desk = 'FX' or size <> 1)"),
        ("desk == null && null != size", "desk IS NULL AND size IS NOT NULL"),
        ("halted", {"halted": {"_eq": True}}),
        ("2 * (3 + 2) - -1 < size", {"size": {"_gt": 11}}),
        ("size NOT BETWEEN 1 AND 2", {"_not": {"size": {"_gte": 1, "_lte": 2}}}),
        ("size = 1 AND\n  price > 2", {"size": {"_eq": 1}, "_sql": "price > 2"}),
        ("1h30m < AGE(at)", "age(at) > '90m'"),
        ("1 = 1", "TRUE"),
        ("1 > 2", "false"),
    ],
)
def test_equal_meanings_give_equal_conditions(one, other):
    assert check(one, SCHEMA) == check(other, SCHEMA)
    assert hash(check(one, SCHEMA)) == hash(check(other, SCHEMA))


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("A%", "A\nb", "a"),
        ("_", "\n", ""),
        (r"100\%", "100%", "1000"),
        ("[a-c]*?.", "[a-c]*?.", "abc."),
        ("a", "a", "a\n"),
        ("%a" * 2000 + "%b", "a" * 5000 + "b", "a" * 5000),
    ],
    ids=lambda text: repr(text[:8]),
)
def test_like_knows_two_wildcards_and_does_not_backtrack(pattern, matching, other):
    assert truth({"desk": {"_like": pattern}}, desk=matching) is True
    assert truth({"desk": {"_like": pattern}}, desk=other) is False


def test_conditions_of_one_shape_share_their_code():
    first, second = (predicate(check(f"desk = 'S{n}' AND size > {n}", SCHEMA)) for n in (1, 2))
    assert first.__code__ is second.__code__
    assert (first(values(desk="S1", size=5), 0), second(values(desk="S1", size=5), 0)) == (1, 0)


def test_trees_do_not_load_the_text_parser():
    script = (
        "import sys; from fireclear.conditions import check, tree;"
        "tree.read({'a': {'_eq': 1}}, 'fire'); sys.exit('lark' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


MALFORMED = [
    ({}, "fire: the condition is empty"),
    (" ", "fire: the condition is empty"),
    ({"_or": [{"size": {"_eq": 1}}, {}]}, "fire._or[1]: the condition is empty"),
    ({"_and": []}, "fire._and: expected a list of one or more"),
    ({"_not": [{"size": {"_eq": 1}}]}, "fire._not: expected a condition"),
    ({"_nott": []}, "did you mean '_not'?"),
    ({"size": {}}, "fire.size: expected a column with an operator"),
    ({"size": 5}, "fire.size: expected a column with an operator"),
    ({"_gt": 5}, "fire._gt: an operator goes inside a column"),
    ({"size": {"gte": 5}}, "fire.size: unknown operator 'gte'; did you mean '_gte'?"),
    ({"size": {"_eq": None}}, "fire.size._eq: nothing equals null"),
    ({"size": {"_in": 5}}, "fire.size._in: expected a list"),
    ({"size": {"_nin": [1, [2]]}}, "fire.size._nin[1]: expected one value"),
    ({"size": {"_is_null": "yes"}}, "fire.size._is_null: expected true or false"),
    ({"price": {"_gt": float("nan")}}, "fire.price._gt: JSON has no nan"),
    ({"_sql": "size >"}, "fire._sql, line 1, column 7: the condition ends too soon"),
    ("size > 1\nadn halted", "line 2, column 1: unexpected 'adn'; did you mean 'AND'?"),
    ("(size > 1", "ends too soon; expected ')'"),
    ("desk = 'FX", 'column 8: unexpected "\'"; its closing quote is missing'),
    ("desk = \u201cFX\u201d", "use straight quotes"),
    ("size > 1 -- 2", "a condition has no comments"),
    (r'desk = "a\q"', "unknown escape"),
    ("ab(size) > 1", "unknown function 'ab'; did you mean 'abs'?"),
    ("size > 1e999999999", "out of range"),
]
MISTYPED = [
    ({"prize": {"_gt": 1}}, "fire.prize: unknown column 'prize'; did you mean 'price'?"),
    ("size > 1 AND DESK = 'a'", "column 14: unknown column 'DESK'; did you mean 'desk'?"),
    ({"size": {"_gt": "many"}}, "fire.size._gt: 'many' is not a number"),
    ({"size": {"_eq": True}}, "true is not a number"),
    ({"price": {"_eq": "NaN"}}, "NaN counts as NULL"),
    ({"desk": {"_in": ["a", 5]}}, "fire.desk._in[1]: 5 is not a valid String; put it in quotes"),
    ({"halted": {"_eq": "true"}}, "write true or false"),
    ({"halted": {"_gt": False}}, "has no order"),
    ({"rank": {"_eq": "gld"}}, "not a value of the enum rank; did you mean 'gold'?"),
    ({"at": {"_gt": "04/01/2027"}}, "is not a valid Timestamp; write one like"),
    ({"extra": {"_eq": "{}"}}, "the JSON column 'extra' can only be tested for NULL"),
    ({"size": {"_like": "1%"}}, "needs a String column, not the Integer column 'size'"),
    ({"desk": {"_like": "a\\"}}, "ends in a backslash"),
    ("\"desk\" = 'FX'", "this tests no column"),
    ("desk > size", "cannot compare the String column 'desk' with the Integer column 'size'"),
    ("desk + 1 > 2", "arithmetic needs numbers"),
    ("size", "is not a condition"),
    ("(size > 1) + 1 > 2", "not a condition"),
    ("size IN (1, NULL)", "nothing equals NULL"),
    ("size IN (max_size)", "not a column"),
    ("size > 1 / 0", "has no result"),
    ("size > 30s", "only be compared with age"),
    ("age(at) > 30", "such as 30s"),
    ("age(at) = 30s", "only for an instant"),
    ("age(day) > 1d", "needs a Timestamp column, not the Date column 'day'"),
    ("price > 1e400", "out of range for a Float"),
    ("big > " + "9" * 60_000, "out of range"),
    ("big > 1e999 * 1e999 * 1e999", "out of range"),
]


@pytest.mark.parametrize(("spelling", "message"), MALFORMED + MISTYPED, ids=lambda x: str(x)[:30])
def test_a_wrong_condition_is_refused_with_its_place_and_cause(spelling, message):
    with pytest.raises(Invalid) as refusal:
        check(spelling, SCHEMA)
    assert message in str(refusal.value)
    assert str(refusal.value).startswith("fire")
    assert len(str(refusal.value)) < 300


def test_syntax_is_checked_without_a_schema():
    tree.read("anything > 1", "clear")
    for spelling, _ in MALFORMED:
        with pytest.raises(Invalid, match=r"^clear"):
            tree.read(spelling, "clear")


def nested(depth, wrap, leaf):
    return reduce(lambda inner, _: wrap(inner), range(depth - 1), leaf)


@pytest.mark.parametrize(
    ("wrap", "leaf"),
    [
        (lambda inner: {"_not": inner}, {"size": {"_gt": 1}}),
        (lambda inner: {"_or": [inner, {"id": {"_eq": 1}}], "id": {"_gt": 0}}, {"_sql": "id > 1"}),
        ("NOT {}".format, "size > 1"),
        ("(id = 1 OR {})".format, "size > 1"),
        ("1 + {}".format, "size > 1"),
    ],
)
def test_conditions_can_be_32_deep_and_no_deeper(wrap, leaf):
    assert truth(nested(32, wrap, leaf), id=1, size=2) is not None
    for depth in 33, 1200:
        with pytest.raises(Invalid, match="at most 32 deep"):
            check(nested(depth, wrap, leaf), SCHEMA)


def test_brackets_alone_cannot_go_deeper():
    with pytest.raises(Invalid, match="at most 32 deep"):
        check("(" * 30_000 + "halted" + ")" * 30_000, SCHEMA)


def test_a_condition_can_be_64_kb_and_no_larger():
    assert truth("halted".ljust(65_536), halted=True) is True
    assert truth(" OR ".join(f"id={n}" for n in range(5000)), id=4999) is True
    for spelling in "halted".ljust(65_537), {"desk": {"_eq": "é" * 33_000}}:
        with pytest.raises(Invalid, match="at most 64 KB"):
            check(spelling, SCHEMA)


@pytest.mark.parametrize(
    "spell", [lambda ids: {"id": {"_in": ids}}, lambda ids: f"id IN ({','.join(map(str, ids))})"]
)
def test_a_list_can_hold_ten_thousand_values_and_no_more(spell):
    assert truth(spell(list(range(10_000))), id=9999) is True
    with pytest.raises(Invalid, match="at most 10,000 values"):
        check(spell(list(range(10_001))), SCHEMA)
