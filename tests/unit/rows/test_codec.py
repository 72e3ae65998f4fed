import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from math import inf

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fireclear.clock import DAY, SECOND, from_datetime
from fireclear.errors import SourceError
from fireclear.model.schema import Column, Schema, Type, declared_column
from fireclear.rows.codec import NULL, Codec, escape, unescape
from fireclear.rows.readers import UNFIT, reader

ENUMS = {"side": ["buy", "sell", "a\\b"]}
TYPES = [kind.value for kind in Type if kind is not Type.ENUM] + ["side"]
MORNING = from_datetime(datetime(2027, 1, 4, 10, 30))
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def codec(*key, **types):
    columns = [declared_column(name, kind, ENUMS) for name, kind in types.items()]
    return Codec(Schema.of(columns, key or ["id"]))


def pair(kind):
    return codec(id="Integer", x=kind)


CELLS = [
    ("Integer", "-7", -7, -7),
    ("Integer", "5.00", 5, 5),
    ("BigInt", "9007199254740993", 9007199254740993, "9007199254740993"),
    ("BigInt", "9" * 38, 10**38 - 1, "9" * 38),
    ("Float", "1e+20", 1e20, 1e20),
    ("Float", "3", 3.0, 3.0),
    ("Float", "NaN", None, "NaN"),
    ("Float", "-Infinity", -inf, "-Infinity"),
    ("Decimal", "1." + "0" * 40 + "10", Decimal("1." + "0" * 40 + "1"), "1." + "0" * 40 + "10"),
    ("Decimal", "NaN", None, "NaN"),
    ("Decimal", "Infinity", Decimal("Infinity"), "Infinity"),
    ("String", "", "", ""),
    ("String", r"a\tb\nc\\N\r\b\f\v'😀", "a\tb\nc\\N\r\b\f\v'😀", "a\tb\nc\\N\r\b\f\v'😀"),
    ("String", r"\303\251\x41\q", "éAq", "éAq"),
    ("UUID", ID.upper(), ID, ID),
    ("Boolean", "t", True, True),
    ("Boolean", "f", False, False),
    ("Timestamp", "2027-01-04 10:30:00+00", MORNING, "2027-01-04T10:30:00Z"),
    ("Timestamp", "2027-01-04 10:30:00.12", MORNING + 120_000, "2027-01-04T10:30:00.120000Z"),
    ("Timestamp", "2027-01-04 16:00:00+05:30", MORNING, "2027-01-04T10:30:00Z"),
    ("Timestamp", "2027-01-04 05:29:45-05:00:15", MORNING, "2027-01-04T10:30:00Z"),
    ("Timestamp", "infinity", inf, "infinity"),
    ("Timestamp", "0001-12-31 00:00:00+00 BC", -719_163 * DAY, "0000-12-31T00:00:00Z"),
    ("Timestamp", "10000-01-01 00:00:00", 2_932_897 * DAY, "+010000-01-01T00:00:00Z"),
    ("Date", "1970-01-02", DAY, "1970-01-02"),
    ("Date", "4714-11-24 BC", -2_440_588 * DAY, "-004713-11-24"),
    ("Date", "-infinity", -inf, "-infinity"),
    ("Time", "00:00:01.5", 3 * SECOND // 2, "00:00:01.500000"),
    ("Time", "24:00:00", DAY, "24:00:00"),
    ("side", "sell", 1, "sell"),
    ("side", r"a\\b", 2, "a\\b"),
    *((kind, NULL, None, None) for kind in TYPES),
]


@pytest.mark.parametrize(("kind", "cell", "value", "shown"), CELLS)
def test_a_cell_is_read_for_conditions_and_shown_for_events(kind, cell, value, shown):
    batch = pair(kind).decode([f"1\t{cell}", f"2\t{NULL}"], {1})
    assert batch == (["1", "2"], [["1", "2"], [value, None]], {})
    assert type(batch.columns[1][0]) is type(value)
    assert pair(kind).data(f"1\t{cell}") == {"id": 1, "x": shown}


@pytest.mark.parametrize("wanted", [{1}, set()])
@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        *(("Integer", "1", bad) for bad in ["1.5", "", "1,2", "null", "1_0", "٣", "1e999999999"]),
        *(("Float", "1", bad) for bad in ["abc", "1e999", "true"]),
        *(("Decimal", "1", bad) for bad in ["1.2.3", "sNaN", "1_0"]),
        ("UUID", ID, f"{ID},{ID}"),
        ("Boolean", "t", "maybe"),
        ("Timestamp", "2027-01-04 10:30:00", "2027-02-30 10:30:00"),
        ("Timestamp", "2027-01-04 10:30:00", "1701011200000"),
        ("Date", "2027-01-04", "2027-01-04 10:30:00"),
        ("Time", "10:30:00", "24:00:01"),
        ("JSON", "{}", '{"a":'),
        ("Array", "{}", "a,b"),
        ("side", "buy", "hold"),
    ],
)
def test_an_unfit_value_is_reported_whether_wanted_or_not(kind, good, bad, wanted):
    batch = pair(kind).decode([f"1\t{good}", f"2\t{bad}", f"3\t{good}"], wanted)
    assert list(batch.unfit) == [1]
    assert batch.unfit[1][1].startswith(f"column 'x': {repr(bad)[:20]}")
    assert batch.columns[1][1] == (None if wanted else bad)
    assert batch.columns[1][2] is not None
    assert pair(kind).data(f"2\t{bad}")["x"] == bad


@pytest.mark.parametrize("rows", [["1"], ["1\t2\t3"], ["1\t2\t3", "4"], ["1\t2", ""]])
def test_a_row_with_the_wrong_number_of_cells_is_refused(rows):
    with pytest.raises(SourceError, match="but the source has 2 columns"):
        pair("Integer").decode(rows, {1})


def test_an_empty_batch_is_empty():
    assert pair("Integer").decode([], {1}) == ([], [[], []], {})


def test_a_composite_key_is_the_start_of_the_row():
    two = codec("desk", "id", price="Float", id="Integer", desk="String")
    row = two.encode({"price": 1.5, "id": 7, "desk": "a\tb"})
    assert two.decode([row], {0, 1}).keys == [two.key(row)] == ["a\\tb\t7"]
    assert two.data(two.key(row)) == {"desk": "a\tb", "id": 7}


@pytest.mark.parametrize(
    ("element", "literal", "shown"),
    [
        (Type.STRING, "{}", []),
        (Type.STRING, r'{a b,NULL,"NULL","","x,}\"\\"}', ["a b", None, "NULL", "", 'x,}"\\']),
        (Type.INTEGER, "{{1,2},{3,NULL}}", [[1, 2], [3, None]]),
        (Type.INTEGER, "[0:1]={1,2}", [1, 2]),
        (Type.FLOAT, "{1.5,NaN}", [1.5, "NaN"]),
        (Type.TIMESTAMP, '{"2027-01-04 10:30:00+00"}', ["2027-01-04T10:30:00Z"]),
        (Type.JSON, r'{"{\"a\": 1}"}', [{"a": 1}]),
        (Type.STRING, '[1,"a"]', [1, "a"]),
        *((Type.INTEGER, bad, bad) for bad in ["{{1}", "{1}}", "{1}{2}", "{a}", '{"1}']),
    ],
)
def test_arrays_are_shown_as_json(element, literal, shown):
    schema = Schema((Column("x", Type.ARRAY, element=element),), 1)
    assert Codec(schema).data(escape(literal)) == {"x": shown}


def test_json_keeps_every_digit():
    cell = '{"a": 123456789012345678901234567890, "b": 1.50, "c": 0.12345678901234567890123}'
    assert pair("JSON").data(f"1\t{cell}")["x"] == {
        "a": 123456789012345678901234567890,
        "b": 1.5,
        "c": "0.12345678901234567890123",
    }


@pytest.mark.parametrize("depth", [101, 900, 100_000])
@pytest.mark.parametrize(("kind", "brackets"), [("JSON", "[]"), ("Array", "{}")])
def test_nesting_too_deep_to_encode_is_shown_as_text(kind, brackets, depth):
    cell = brackets[0] * depth + brackets[1] * depth
    assert pair(kind).data(f"1\t{cell}")["x"] == cell


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        ("Integer", [5, 5.0, "5", " 05 ", "5.0", "+5"]),
        ("BigInt", [2**60 + 1, str(2**60 + 1)]),
        ("Float", [5, 5.0, "5.00", "0.5e1"]),
        ("Decimal", [10, 10.0, "10.00", "1e1", Decimal("10.0")]),
        ("UUID", [ID, ID.upper()]),
        ("Boolean", [True, "t", "TRUE", 1]),
        ("Timestamp", [MORNING // 1000, str(MORNING // 1000), "2027-01-04T11:30+01:00"]),
        ("Date", ["1970-01-02", DAY // 1000]),
        ("Time", ["9:30", "09:30:00.000"]),
        ("String", [5, "5"]),
    ],
)
def test_every_spelling_of_a_key_gives_the_same_cell(kind, spellings):
    keyed = codec(id=kind)
    [row] = {keyed.encode({"id": spelling}) for spelling in spellings}
    assert keyed.decode([row], {0}).unfit == {}


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("Integer", 5.5, "5.5"),
        ("Integer", True, "true"),
        ("Float", "1\t2", "1\t2"),
        ("Float", {"a": 1}, '{"a":1}'),
        ("Timestamp", "1799058600", "1799058600"),
        ("Timestamp", 1e300, "1e+300"),
        ("JSON", '{"a":', '{"a":'),
        ("side", "hold", "hold"),
    ],
)
def test_encode_keeps_an_unfit_value_for_decode_to_report(kind, value, text):
    row = pair(kind).encode({"id": 1, "x": value})
    assert list(pair(kind).decode([row], ()).unfit) == [0]
    assert pair(kind).data(row)["x"] == text


def test_a_partial_update_keeps_the_other_cells():
    three = codec(id="Integer", a="String", b="Float")
    first = three.encode({"id": 1, "a": "x", "other": 2})
    assert three.data(first) == {"id": 1, "a": "x", "b": None}
    assert three.data(three.encode({"b": 2}, first)) == {"id": 1, "a": "x", "b": 2.0}
    assert three.data(three.encode({"a": None}, first))["a"] is None


def test_an_empty_cell_from_a_file_is_null_unless_it_is_a_string():
    three = codec(id="Integer", a="String", b="Float")
    assert three.data(three.encode({"id": "1", "a": "", "b": ""})) == {"id": 1, "a": "", "b": None}


def test_json_is_taken_as_a_value_or_as_its_text():
    for value, shown in [({"a": [1]}, {"a": [1]}), ('{"a": [1]}', {"a": [1]}), ("hi", "hi")]:
        assert pair("JSON").data(pair("JSON").encode({"id": 1, "x": value}))["x"] == shown


FLOATS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | FLOATS | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)
SHOWN = {
    "Integer": st.integers(),
    "BigInt": st.integers().map(str),
    "Float": FLOATS | st.sampled_from(["NaN", "Infinity", "-Infinity"]),
    "Decimal": st.decimals(-(10**40), 10**40, places=12).map("{:f}".format),
    "String": st.text() | st.just(NULL),
    "UUID": st.uuids().map(str),
    "Boolean": st.booleans(),
    "Timestamp": st.datetimes().map(lambda moment: moment.isoformat() + "Z"),
    "Date": st.dates().map(str),
    "Time": st.times().map(str),
    "JSON": st.dictionaries(st.text(), JSON, max_size=2),
    "Array": st.lists(JSON, max_size=2),
    "side": st.sampled_from(ENUMS["side"]),
}
EVERY_TYPE = codec("Integer", **{kind: kind for kind in TYPES})


@given(st.fixed_dictionaries({kind: shown | st.none() for kind, shown in SHOWN.items()}))
def test_what_data_shows_encodes_to_the_same_data(data):
    row = EVERY_TYPE.encode(data)
    assert EVERY_TYPE.data(row) == data
    assert EVERY_TYPE.decode([row], range(len(TYPES))).unfit == {}


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-900, 900))
def test_timestamps_agree_with_python(moment, offset):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=offset)))
    for rows in [f"1\t{moment}"], [f"1\t{moment}", "2\tinfinity"]:
        assert pair("Timestamp").decode(rows, {1}).columns[1][0] == from_datetime(moment)
    shown = pair("Timestamp").data(f"1\t{moment}")["x"]
    assert shown == moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


@st.composite
def damaged_cells(draw):
    kind, cell, *_ = draw(st.sampled_from([*CELLS, ("Array", '{{1,"a"}}'), ("JSON", '{"a":[1]}')]))
    start = draw(st.integers(0, len(cell)))
    noise = draw(st.text('0159-+.,:e "\\{}[]NTZ_é\0', max_size=3))
    return kind, cell[:start] + noise + cell[start + draw(st.integers(0, 3)) :]


@settings(max_examples=1000)
@given(damaged_cells())
def test_the_shortcuts_judge_a_damaged_cell_as_the_plain_reader_does(damaged):
    kind, cell = damaged
    try:
        read = reader(declared_column("x", kind, ENUMS)).read
        expected, unfit = None if cell == NULL else read(unescape(cell)), []
    except UNFIT:
        expected, unfit = None, [0]
    batch = pair(kind).decode([f"1\t{cell}"], {1})
    assert (batch.columns[1], list(batch.unfit)) == ([expected], unfit)
    assert list(pair(kind).decode([f"1\t{cell}"], ()).unfit) == unfit
    data = pair(kind).data(f"1\t{cell}")
    assert msgspec.json.decode(json.dumps(data, allow_nan=False)) == data


@given(JSON | st.floats())
def test_any_value_in_any_column_encodes_to_a_whole_row(value):
    row = EVERY_TYPE.encode(dict.fromkeys(TYPES, value))
    assert len(EVERY_TYPE.decode([row], range(len(TYPES))).keys) == 1
    assert set(EVERY_TYPE.data(row)) == set(TYPES)
