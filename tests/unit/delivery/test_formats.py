import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fireclear.delivery import formats
from fireclear.model.events import Event
from fireclear.model.triggers import Trigger

RISK = Trigger(
    name="risk",
    fire={"net": {"_gt": 10000}},
    clear="net <= 9500",
    fire_after="30s",
    id="t",
    source="positions",
)


def event(event_type="FIRE", labels=None, reason="condition", **data):
    return Event(
        event_id="a-1",
        event_type=event_type,
        trigger_name="risk",
        timestamp="2027-01-04T10:30:00.120Z",
        data={"id": 7, "symbol": "AAPL", "net": 10001.0} | data,
        source="positions",
        key={"id": data.get("id", 7)},
        alert_id="a",
        sequence=1,
        reason=reason,
        trigger_revision=1,
        labels=labels or {},
    )


def texts(message):
    for block in message["blocks"]:
        yield from block.get("fields") or block.get("elements") or [block["text"]]


def test_a_page_says_which_row_which_value_and_which_limit():
    page = formats.pagerduty(event(labels={"severity": "Critical"}), RISK)
    assert (page["event_action"], page["dedup_key"]) == ("trigger", "a")
    assert page["payload"]["summary"] == (
        "FIRE risk (Critical) | positions: id = 7 | net = 10001.0 | Fires when net > 10000 for 30s"
    )
    assert (page["payload"]["severity"], page["payload"]["source"]) == ("critical", "positions")


def test_a_severity_that_pagerduty_does_not_know_still_pages():
    page = formats.pagerduty(event(labels={"severity": "high"}), None)
    assert page["payload"]["severity"] == "error"
    assert "symbol = AAPL" in page["payload"]["summary"]


def test_a_slack_clear_gives_its_rule_its_reason_and_the_watched_value_first():
    message = formats.slack(event("CLEAR", reason="row_deleted", net=9400), RISK)
    assert [each["text"] for each in texts(message)][:3] == [
        "CLEAR risk",
        "positions: id = 7\nClears when net &lt;= 9500\nThe row was deleted.",
        "net: 9400",
    ]


@given(st.text("<!channel>&*_`@ é🔥\n"), st.integers(1, 2_000), st.integers(0, 30))
def test_any_row_stays_plain_text_within_the_services_limits(text, times, columns):
    text *= times
    row = event(labels={"severity": text[:256]}, id=text, **{f"c{n}": text for n in range(columns)})
    message = formats.slack(row, RISK)
    assert not {"<", ">"} & set(json.dumps(message))
    assert all(each["type"] == "plain_text" for each in texts(message))
    assert all(1 <= len(each["text"]) <= 2_000 for each in texts(message))
    assert len(message["blocks"][0]["text"]["text"]) <= 150
    assert all(len(block.get("fields", [])) <= 10 for block in message["blocks"])
    assert len(formats.pagerduty(row, RISK)["payload"]["summary"].encode()) <= 1_024


@pytest.mark.parametrize(
    ("tree", "text"),
    [
        ({"a": {"_gte": 1, "_lt": 5}}, "a >= 1 AND a < 5"),
        ({"a": {"_in": ["x"]}, "b": {"_is_null": False}}, 'a IN ["x"] AND b IS NOT NULL'),
        (
            {"a": {"_eq": 1}, "_or": [{"b": {"_eq": 2}}, {"_not": {"_sql": "c"}}]},
            "a = 1 AND ((b = 2) OR (NOT (c)))",
        ),
    ],
)
def test_a_tree_is_spelled_out_as_text(tree, text):
    assert formats.spelled(tree) == text
