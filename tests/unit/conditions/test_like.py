import random
import re
import sys

import pytest

from fireclear.conditions import like
from fireclear.conditions.check import check, check_new, condition_faults
from fireclear.conditions.predicate import predicate
from fireclear.engine.engine import Engine
from fireclear.errors import Invalid
from fireclear.model.schema import Column, Schema, Type
from fireclear.model.triggers import TriggerSpec
from fireclear.rows.codec import Step
from tests.support.timeline import trigger

SCHEMA = Schema((Column("s", Type.STRING),), key_width=1)


def matches(operator, pattern, value):
    return predicate(check({"s": {operator: pattern}}, SCHEMA))([value], 0)


def naive(pattern, value, flags):
    """Keeps every length of the value that the pattern so far can match."""
    lengths = {0}
    for token in re.findall(r"(?s)\\?.", pattern):
        if token == "%":
            lengths = set(range(min(lengths), len(value) + 1)) if lengths else set()
        else:
            one = re.compile("(?s)." if token == "_" else re.escape(token[-1]), flags)
            lengths = {length + 1 for length in lengths if one.match(value, length)}
    return len(value) in lengths


def near_match(draw, value, alphabet):
    """A pattern made from the value, with at most one wrong character."""
    tokens, at = [], 0
    gaps, wildcards = draw.choice([0.02, 0.1, 0.4]), draw.choice([0, 0.1, 0.6])
    while at <= len(value):
        if draw.random() < (0.5 if at in (0, len(value)) else gaps):
            tokens.append("%")
            at += draw.choice([0, 0, 1, 5, 40])
        elif at < len(value):
            plain = "\\" * (value[at] in "%_\\") + value[at]
            tokens.append("_" if draw.random() < wildcards else plain)
            at += 1
        else:
            break
    if draw.random() < 0.6:
        at = draw.randint(0, len(tokens))
        tokens[at : at + draw.randint(0, 1)] = [draw.choice(["_", *alphabet[:2]])]
    return "".join(tokens)


def test_patterns_agree_with_a_naive_matcher_on_short_and_long_values():
    draw, answers = random.Random(7), []
    alphabets = ["ab", "abAB\n", "ab%_\\.[", "\u03c3\u03a3\u03c2\u0130\u0131iI\u00df\u017fS😀"]
    for _ in range(1500):
        alphabet = draw.choice(alphabets)
        value = "".join(draw.choices(alphabet, k=draw.choice([0, 1, 3, 8, 60, 129, 200])))
        pattern = near_match(draw, value, alphabet)
        other_case = "".join(each.swapcase()[0] for each in value)
        for operator, flags, text in ("_like", 0, value), ("_ilike", re.IGNORECASE, other_case):
            answers.append(expected := naive(pattern, text, flags))
            assert matches(operator, pattern, text) is expected, (operator, pattern, text)
            if len(like.segments(pattern)) > 1:
                assert like.linear_matcher(pattern, bool(flags))(text) is expected, (pattern, text)
    assert 0.3 < sum(answers) / len(answers) < 0.7


def test_folding_joins_exactly_the_letters_that_a_regex_takes_as_equal():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    folded = like.fold_case(everything)
    letters = {
        letter: fold
        for letter, fold in zip(everything, folded, strict=True)
        if letter != fold or letter != letter.upper() or letter != letter.lower()
    }
    letters |= {fold: like.fold_case(fold) for fold in letters.values()}
    text, alike = "".join(letters), {}
    for letter, fold in letters.items():
        alike.setdefault(fold, []).append(letter)
    for letter, fold in letters.items():
        assert re.findall(re.escape(letter), text, re.IGNORECASE) == alike[fold]


@pytest.mark.parametrize("operator", ["_like", "_ilike"])
@pytest.mark.parametrize(
    ("pattern", "length"),
    [
        ("%" + "a" * 60_000 + "b%", 20_000_000),
        ("%" + "a" * 60_000 + "b", 20_000_000),
        ("%" + "a_" * 30_000 + "b", 20_000_000),
        ("%a" * 10_000 + "%" + "a" * 30_000 + "b%", 20_000_000),
    ],
    ids=["text", "suffix", "suffix with wildcards", "thousands of segments"],
)
def test_the_cost_is_not_the_product_of_the_lengths(operator, pattern, length):
    """That product is about 10**12, so a matcher that pays it runs into the test's timeout."""
    assert not matches(operator, pattern, "a" * length)
    assert matches(operator, pattern, "a" * length + "b")


def test_a_long_segment_with_wildcards_reads_each_character_once():
    class Counted(str):
        reads = 0

        def __getitem__(self, at):
            Counted.reads += 1
            return super().__getitem__(at)

    pattern, value = "%" + "a_" * 499 + "b%", Counted("a" * 100_000 + "b")
    assert matches("_like", pattern, value)
    assert Counted.reads == len(value)


def any_of(pattern, count):
    return " OR ".join(f"s ILIKE '{pattern.format(n)}'" for n in range(count))


LIMITS = [
    (any_of("%x{}%", 500), any_of("%x{}%", 501), "at most 500 patterns"),
    (any_of("%x_{}%", 20), any_of("%x_{}%", 21), "at most 20 patterns"),
    (f"s LIKE '%{'x_' * 500}%'", f"s LIKE '%{'x_' * 500}0%'", "at most 1,000 characters"),
]


@pytest.mark.parametrize(("largest", "too_large", "message"), LIMITS, ids=lambda text: text[:20])
def test_costly_patterns_are_refused_when_new_but_work_when_stored(largest, too_large, message):
    check_new(largest, SCHEMA)
    with pytest.raises(Invalid, match=f"^where: .*{message}"):
        check_new(too_large, SCHEMA, "where")
    assert message in condition_faults(TriggerSpec(name="t", fire=too_large), SCHEMA)["fire"]

    engine = Engine(SCHEMA, [trigger(fire=too_large)])
    engine.steps([Step(1, ["x_" * 500 + "0x0", "y"])])
    assert [transition.event for transition in engine.drain()] == ["FIRE"]


def test_patterns_that_search_for_nothing_or_escape_their_underscore_are_not_limited():
    check_new(any_of("x_{}%y_", 1000), SCHEMA)
    check_new(any_of(r"%x\_{}%", 100), SCHEMA)
