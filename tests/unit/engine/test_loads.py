from fireclear.engine.engine import Engine
from fireclear.engine.transitions import Remembered, State
from tests.support.timeline import CLEAR, COLUMNS, FIRE, Timeline, finish, schema_of, trigger

HYSTERESIS = {"fire": "price > 100", "clear": "price < 90"}


def test_a_restart_between_the_thresholds_is_silent_and_the_recovery_clears():
    timeline = Timeline(**HYSTERESIS)
    timeline.set(price=101)
    timeline.set(price=95)
    assert timeline.restart() == []
    assert timeline.load({"price": 95}) == []
    assert timeline.set(price=89) == [CLEAR]


def test_a_reload_clears_what_vanished_fires_what_is_new_and_leaves_the_rest():
    timeline = Timeline(**HYSTERESIS)
    timeline.set(id=1, price=101)
    timeline.set(id=2, price=101)
    timeline.load({"id": 1, "price": 101}, {"id": 3, "price": 101})
    assert [(e.event, e.key, e.reason) for e in timeline.events] == [
        (CLEAR, "2", "reconciled"),
        (FIRE, "3", "reconciled"),
    ]
    assert timeline.events[0].row == timeline.row(id=2, price=101)


def test_a_replay_before_the_load_works_from_the_remembered_states():
    timeline = Timeline(**HYSTERESIS)
    for number in (1, 2, 3):
        timeline.set(id=number, price=101)
    timeline.restart()
    assert timeline.set(id=1, price=102) == []
    assert timeline.delete(id=2) == [CLEAR]
    assert timeline.events[0].row is None
    assert timeline.step(truncated=True) == [CLEAR, CLEAR]


def test_a_repeated_key_in_a_load_is_reported_and_only_its_last_row_counts():
    timeline = Timeline(**HYSTERESIS)
    assert timeline.load({"id": 4, "price": 101}, {"id": 4, "price": 5}) == []
    assert "key (4) is in more than one row" in timeline.engine.unfit


def test_an_unfit_value_in_a_load_is_reported_and_does_not_clear():
    timeline = Timeline(fire="price > 100")
    timeline.set(price=101)
    finish(timeline.engine.load(["1\tlots\tFX\t\\N"], 0, gap=True))
    assert timeline.drain() == []
    assert "'price'" in timeline.engine.unfit


def test_alerts_under_an_older_primary_key_end_at_the_load():
    timeline = Timeline(key=("desk", "id"), **HYSTERESIS)
    timeline.set(desk="FX", price=101)
    timeline.restart(COLUMNS, key=("id",))
    assert timeline.load({"desk": "FX", "price": 101}) == [CLEAR, FIRE]
    assert timeline.open == [("watch", "1")]


def test_a_trigger_that_no_longer_fits_shows_an_error_and_keeps_its_alerts_until_it_is_mended():
    timeline = Timeline(fire="desk = 'FX'")
    for number in range(5):
        timeline.revise(f"good{number}", fire="price > 100")
    timeline.set(desk="FX")
    timeline.restart({"id": "Integer", "price": "Float", "book": "String"})
    assert timeline.load({"price": 101, "book": "EQ"}) == [FIRE] * 5
    assert list(timeline.engine.errors) == ["watch"]
    assert "desk" in timeline.engine.errors["watch"]
    assert ("watch", "1") in timeline.open
    assert timeline.revise(fire="book = 'FX'") == [CLEAR]
    assert timeline.engine.errors == {}


def test_the_states_of_an_unknown_or_disabled_trigger_are_kept_until_it_is_removed():
    disabled = trigger(fire="price > 100", enabled=False)
    engine = Engine(schema_of(COLUMNS), [disabled], [Remembered("watch", "1", State.OPEN, 0)])
    finish(engine.load([engine.codec.encode({"id": 2, "price": 101})], 5, gap=True))
    assert engine.drain() == []
    engine.remove(disabled)
    assert engine.drain() == [(disabled, "1", State.CALM, 5, None, CLEAR, "trigger_changed")]
