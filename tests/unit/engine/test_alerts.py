import pytest

from fireclear.engine.transitions import State
from fireclear.rows.codec import Step
from tests.support.timeline import CLEAR, FIRE, Timeline


def hysteresis(**fields):
    return Timeline(fire="price > 100", clear="price < 90", **fields)


def test_a_value_between_the_thresholds_keeps_the_alert_open():
    timeline = Timeline(fire="price > 10000", clear="price <= 9500")
    events = [timeline.set(price=price) for price in (9000, 10001, 9999, 10002, 9500)]
    assert events == [[], [FIRE], [], [], [CLEAR]]
    assert timeline.reasons == ["condition"]


def test_an_alert_stays_open_while_fire_and_clear_are_both_true():
    timeline = Timeline(fire="price > 100", clear="desk = 'FX'")
    assert timeline.set(price=101, desk="FX") == [FIRE]
    assert timeline.set(price=102, desk="FX") == []
    assert timeline.set(price=99, desk="FX") == [CLEAR]


def test_an_or_does_not_override_the_keys_beside_it():
    either = [{"price": {"_gt": 100}}, {"price": {"_lt": 0}}]
    timeline = Timeline(fire={"desk": {"_eq": "FX"}, "_or": either})
    assert timeline.set(desk="EQ", price=101) == []
    assert timeline.set(desk="FX", price=101) == [FIRE]


def test_a_null_holds_an_alert_open_when_there_is_a_clear_condition():
    timeline = hysteresis()
    assert timeline.set(price=101) == [FIRE]
    assert timeline.set(price=None) == []
    assert timeline.set(price=89) == [CLEAR]


def test_a_null_ends_an_alert_as_unknown_when_there_is_no_clear_condition():
    timeline = Timeline(fire="price > 100")
    assert timeline.set(price=101) == [FIRE]
    assert timeline.set(price=None) == [CLEAR]
    assert timeline.reasons == ["unknown"]


def test_a_bigint_is_compared_with_every_digit():
    timeline = Timeline({"id": "Integer", "n": "BigInt"}, fire={"n": {"_gt": "9007199254740992"}})
    assert timeline.set(n=9007199254740992) == []
    assert timeline.set(n=9007199254740993) == [FIRE]
    assert timeline.data()["n"] == "9007199254740993"


@pytest.mark.parametrize("text", ["a\tb", "a\nb", "a\\b", 'it\'s "x"', "📈", "\\N"])
def test_awkward_text_matches_and_arrives_intact(text):
    timeline = Timeline(fire={"desk": {"_eq": text}})
    assert timeline.set(desk=text) == [FIRE]
    assert timeline.data()["desk"] == text


def test_lowering_only_the_limit_column_fires():
    columns = {"id": "Integer", "size": "Integer", "max_size": "Integer"}
    timeline = Timeline(columns, fire="size > max_size")
    assert timeline.set(size=5, max_size=9) == []
    assert timeline.set(size=5, max_size=4) == [FIRE]


def test_deleting_a_firing_row_clears_it_with_its_last_values():
    timeline = hysteresis()
    timeline.set(price=101)
    timeline.set(price=95)
    assert timeline.delete() == [CLEAR]
    assert timeline.reasons == ["row_deleted"]
    assert timeline.data()["price"] == 95
    assert timeline.engine.rows == {}


def test_rows_that_share_part_of_a_composite_key_have_their_own_alerts():
    timeline = hysteresis(key=("id", "desk"))
    assert timeline.set(desk="FX", price=101) == [FIRE]
    assert timeline.set(desk="EQ", price=101) == [FIRE]
    assert timeline.delete(desk="FX") == [CLEAR]
    assert timeline.open == [("watch", "1\tEQ")]


def test_truncation_deletes_every_row_that_the_step_does_not_give():
    timeline = hysteresis()
    timeline.set(id=1, price=101)
    timeline.set(id=2, price=101)
    assert timeline.step(rows=[timeline.row(id=2, price=102)], truncated=True) == [CLEAR]
    assert timeline.open == [("watch", "2")]
    assert list(timeline.engine.rows) == ["2"]


def test_each_step_of_one_call_counts_at_its_own_time_which_never_goes_back():
    timeline = hysteresis()
    prices = {5: 101, 7: 89, 6: 101}
    timeline.engine.steps([Step(at, [timeline.row(price=price)]) for at, price in prices.items()])
    assert timeline.drain() == [FIRE, CLEAR, FIRE]
    assert [event.time for event in timeline.events] == [5, 7, 7]


def test_fire_only_fires_once_for_each_breach_and_never_clears():
    timeline = Timeline(fire="price > 100", fire_only=True)
    assert timeline.set(price=101) == [FIRE]
    assert timeline.set(price=102) == []
    assert timeline.set(price=99) == []
    assert timeline.set(price=101) == [FIRE]
    assert timeline.delete() == []
    assert [transition.state for transition in timeline.transitions] == [State.CALM]


def test_a_value_that_does_not_fit_is_reported_and_stops_only_the_triggers_that_read_it():
    timeline = Timeline(fire="price > 100")
    timeline.revise("desk", fire="desk = 'FX'")
    timeline.set(id=7, price=101)
    assert timeline.step(rows=["7\tlots\tFX\t\\N"]) == [FIRE]
    assert timeline.open == [("desk", "7"), ("watch", "7")]
    assert "key (7)" in timeline.engine.unfit
    assert "'price'" in timeline.engine.unfit


def test_a_trigger_that_fails_on_a_row_shows_an_error_and_stops_no_other(monkeypatch):
    timeline = Timeline(fire="price > 100")
    timeline.revise("other", fire="price > 100")
    timeline.set(id=1, price=101)
    monkeypatch.setattr(timeline.engine._alerts.rules["watch"], "fires", lambda *_: 1 / 0)
    assert timeline.step(rows=[timeline.row(id=1, price=5), timeline.row(id=2, price=101)]) == [
        CLEAR,
        FIRE,
    ]
    assert timeline.open == [("other", "2"), ("watch", "1")]
    assert list(timeline.engine.errors) == ["watch"]


def test_only_rows_that_change_with_an_open_alert_are_touched():
    timeline = hysteresis()
    timeline.set(id=1, price=101)
    timeline.set(id=2, price=101)
    timeline.engine.touched.clear()
    timeline.set(id=1, price=95)
    timeline.set(id=2, price=101)
    timeline.set(id=3, price=95)
    assert timeline.engine.touched == {"1"}
