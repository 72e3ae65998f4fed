import json
import random
import sqlite3
from contextlib import closing
from decimal import Decimal
from math import inf

from hypothesis import given, settings
from hypothesis import strategies as st

from fireclear.conditions.check import check
from fireclear.conditions.nodes import Not
from fireclear.conditions.predicate import predicate
from fireclear.conditions.tree import COMPARISONS, CONNECTIVES, OPERATORS
from fireclear.errors import Invalid
from fireclear.model.schema import Schema, declared_column
from tests.support.naive import truth

TYPES = {"i": "Integer", "two": "Integer", "f": "Float", "d": "Decimal", "s": "String"}
TYPES |= {"b": "Boolean", "t": "Timestamp"}
SCHEMA = Schema.of([declared_column(*column, {}) for column in TYPES.items()], ["i"])
TEXTS = ["", "a", "A", "ab", "aab", "b'", "%", "a_", "a\n", "[a]", "a\\"]

# Halves and quarters are exact in SQLite's floats too, so only `two` is ever a divisor there.
SMALL = [
    [-2, 0, 1, 3],
    [0, 2, -4],
    [-1.5, 0.0, 1.0, 3.0],
    [Decimal("0.25"), Decimal("1.0"), Decimal(-2)],
    TEXTS,
    [True, False],
    [0],
]
EXTREME = [
    [0, 3, 2**63 - 1],
    [0, 3],
    [0.1, inf, -inf, 1e308, -0.0],
    [Decimal("0.1"), Decimal("Infinity"), Decimal("1e-300"), Decimal(10**60 + 1)],
    TEXTS,
    [True, False],
    [0, -2_000_000, inf, -inf],
]


def rows(choices):
    pick = random.Random(0).choice
    return [tuple(pick([None, *column]) for column in choices) for _ in range(30)]


SMALL_ROWS, EXTREME_ROWS = rows(SMALL), rows(EXTREME)


def spelled(form, *parts):
    return st.builds(form.format, *parts)


def sql(value):
    return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else json.dumps(value)


numbers = st.sampled_from([-2, 0, 1, 3, 0.25, -1.5])
texts = st.sampled_from(TEXTS)
patterns = st.lists(st.sampled_from([*"ab%%_A[]", r"\%", r"\_", r"\\"]), max_size=4).map("".join)
signs = st.sampled_from([*COMPARISONS.values(), "==", "<>"])
negation = st.sampled_from(["", "NOT"])
numeric = st.sampled_from("ifd")
terms = st.recursive(
    numeric,
    lambda term: st.one_of(
        spelled("{} {} {}", term, st.sampled_from("+-*"), term | numbers),
        spelled("({} - {})", numbers, term),
        spelled("{} * 1.0 / two", term),
        spelled("abs({})", term),
        spelled("-({})", term),
    ),
    max_leaves=3,
)
tests = st.one_of(
    spelled("{} {} {}", terms | numbers, signs, terms | numbers),
    spelled("{} {} BETWEEN {} AND {}", terms, negation, terms | numbers, numbers),
    spelled("{} {} IN ({}, {})", terms, negation, numbers, numbers),
    spelled("{} IS {} NULL", terms | st.just("s"), negation),
    spelled("s {} {}", signs, texts.map(sql)),
    spelled("s {} LIKE {}#", negation, patterns.map(sql)),  # `#` is where SQLite needs ESCAPE
    st.just("b"),
)


def combined(leaves):
    return st.recursive(
        leaves,
        lambda part: st.one_of(
            spelled("{} {} {}", part, st.sampled_from(["AND", "OR"]), part),
            spelled("NOT {}", part),
            spelled("NOT ({})", part),
        ),
        max_leaves=4,
    )


def answers(condition, rows):
    holds, fails = predicate(condition), predicate(Not(condition))
    meaning = {(True, False): True, (False, True): False, (False, False): None}
    return [meaning[holds(row, 0), fails(row, 0)] for row in rows]


@settings(max_examples=300)
@given(combined(tests))
def test_conditions_mean_what_they_mean_in_sqlite(text):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA case_sensitive_like = true")
        database.execute(f"CREATE TABLE rows ({', '.join(TYPES)})")
        database.executemany(
            "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)",
            [[float(x) if isinstance(x, Decimal) else x for x in row] for row in SMALL_ROWS],
        )
        query = "SELECT {} FROM rows ORDER BY rowid".format(text.replace("#", r" ESCAPE '\'"))
        expected = [answer for (answer,) in database.execute(query)]
    assert answers(check(text.replace("#", ""), SCHEMA), SMALL_ROWS) == expected


beyond_sqlite = st.one_of(
    spelled("{} / {} {} {}", terms, terms, signs, terms),
    spelled("s ILIKE {}", patterns.map(sql)),
    spelled("age(t) {} 2s", st.sampled_from(["<", "<=", ">", ">="])),
)


@settings(max_examples=200)
@given(combined(tests | beyond_sqlite))
def test_compiled_conditions_agree_with_the_naive_interpreter(text):
    condition = check(text.replace("#", ""), SCHEMA)
    assert answers(condition, EXTREME_ROWS) == [truth(condition, row) for row in EXTREME_ROWS]


def twins(column, operator, value):
    """One test in both spellings."""
    if operator == "_is_null":
        text = "IS NULL" if value else "IS NOT NULL"
    elif isinstance(value, list):
        text = f"{'IN' if operator == '_in' else 'NOT IN'} ({', '.join(map(sql, value))})"
    else:
        text = f"{COMPARISONS.get(operator, operator[1:])} {sql(value)}"
    return {column: {operator: value}}, f"{column} {text}"


def joined(word, parts):
    trees, texts = zip(*parts, strict=True)
    return {f"_{word}": list(trees)}, f"({f' {word} '.join(texts)})"


any_number = st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False)
comparisons, memberships = st.sampled_from(list(COMPARISONS)), st.sampled_from(["_in", "_nin"])
both_spellings = st.recursive(
    st.one_of(
        st.builds(twins, numeric, comparisons, any_number),
        st.builds(twins, numeric, memberships, st.lists(any_number, min_size=1, max_size=3)),
        st.builds(twins, st.just("s"), comparisons, st.text()),
        st.builds(twins, st.just("s"), st.sampled_from(["_like", "_ilike"]), patterns),
        st.builds(twins, st.sampled_from(list(TYPES)), st.just("_is_null"), st.booleans()),
    ),
    lambda part: st.one_of(
        st.builds(joined, st.sampled_from(["and", "or"]), st.lists(part, min_size=1, max_size=3)),
        part.map(lambda both: ({"_not": both[0]}, f"NOT {both[1]}")),
    ),
    max_leaves=5,
)


@settings(max_examples=200)
@given(both_spellings)
def test_a_tree_and_its_text_are_the_same_condition(both):
    tree, text = both
    assert check(tree, SCHEMA) == check(text, SCHEMA)


def is_accepted(spelling):
    """Whatever is not refused cleanly must also run."""
    try:
        condition = check(spelling, SCHEMA)
    except Invalid as refusal:
        assert str(refusal).encode().startswith(b"fire")
        return False
    some = EXTREME_ROWS[:8]
    assert answers(condition, some) == [truth(condition, row) for row in some]
    return True


def test_scrambled_text_is_refused_or_works():
    pick = random.Random(1)
    samples = [
        "abs ( i ) > 0.9 * - f AND s NOT IN ( 'a' , 'b' )",
        "! b || age ( t ) BETWEEN - 5s AND 1h && d / 3 != null",
        "( s LIKE 'a%' OR t IS NOT NULL ) AND 2 + 1 <= `i`",
    ]
    words = [word for sample in samples for word in sample.split()]
    words += ["", "", "1e999", "0e9999", "true", "'", '"', "\\", "\ud800", "\0", "'inf'", "٣", "é"]
    accepted = 0
    for _ in range(5000):
        parts = pick.choice(samples).split()
        for _ in range(pick.randint(1, 2)):
            parts[pick.randrange(len(parts))] = pick.choice(words)
        accepted += is_accepted(pick.choice([" ", " ", ""]).join(parts))
    assert 100 < accepted < 4900


def test_scrambled_trees_are_refused_or_work():
    pick = random.Random(2)
    scalars = [None, True, 0, 1.5, inf, 10**5000, "", "b", "1", "\ud800", "2027-01-04", b"", [], {}]

    def scrambled(depth):
        key = pick.choice([*[OPERATORS, [*TYPES, *CONNECTIVES]][depth % 2], "", 1])
        if depth == 0 and pick.random() < 0.2:
            return {key: pick.sample(scalars, 2)}
        inner = scrambled(depth - 1) if depth and pick.random() < 0.9 else pick.choice(scalars)
        return {key: [inner] if key in ("_and", "_or") else inner}

    accepted = sum(is_accepted(scrambled(pick.choice([1, 1, 2, 3]))) for _ in range(10_000))
    assert 100 < accepted < 9900
