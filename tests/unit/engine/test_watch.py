from fireclear.clock import iso
from fireclear.conditions.check import check
from tests.support.timeline import Timeline, finish


def watching(timeline, text, sticky=False):
    watch = timeline.engine.watch(check(text, timeline.engine.schema), sticky)
    finish(timeline.engine.fill(watch))
    return watch


def test_a_watch_is_filled_silently_and_then_sees_rows_enter_change_and_leave():
    timeline = Timeline()
    timeline.set(id=2, price=101)
    watch = watching(timeline, "price > 100")
    assert (watch.members, watch.changes, timeline.engine.changed_watches) == ({"2"}, [], set())
    for price in (5, 101, 101, 102, 5):
        timeline.set(price=price)
    first, second = timeline.row(price=101), timeline.row(price=102)
    assert watch.changes == [("1", None, first), ("1", first, second), ("1", second, None)]
    assert timeline.engine.changed_watches == {watch}


def test_a_sticky_watch_keeps_a_row_until_it_is_deleted():
    timeline = Timeline()
    timeline.set(price=101)
    watch = watching(timeline, "price > 100", sticky=True)
    timeline.set(price=5)
    timeline.delete()
    high, low = timeline.row(price=101), timeline.row(price=5)
    assert watch.changes == [("1", high, low), ("1", low, None)]


def test_a_load_gives_a_watch_its_net_changes():
    timeline = Timeline()
    timeline.load({"id": 1, "price": 101}, {"id": 2, "price": 101})
    watch = watching(timeline, "price > 100")
    timeline.load({"id": 1, "price": 101}, {"id": 3, "price": 101})
    gone, new = timeline.row(id=2, price=101), timeline.row(id=3, price=101)
    assert watch.changes == [("2", gone, None), ("3", None, new)]


def test_a_row_enters_a_watch_by_its_age():
    timeline = Timeline()
    timeline.set(seen=iso(0))
    watch = watching(timeline, "age(seen) > 30s")
    timeline.wait("31s")
    assert watch.changes == [("1", None, timeline.row(seen=iso(0)))]


def test_watches_that_wait_together_share_a_scan_and_a_late_one_misses_no_row():
    timeline = Timeline()
    timeline.load(*({"id": number, "price": number} for number in range(3000)))
    engine = timeline.engine
    first, second, dropped = (engine.watch(check(f"price < {n}", engine.schema)) for n in (2, 3, 4))
    slices = engine.fill(first)
    next(slices)
    late = engine.watch(check("price < 1", engine.schema))
    finish(engine.empty(dropped))
    timeline.set(id=2999, price=2)
    finish(slices)
    assert [watch.filled for watch in (first, second, dropped, late)] == [True, True, False, False]
    finish(engine.fill(late))
    assert (first.members, second.members) == ({"0", "1"}, {"0", "1", "2", "2999"})
    assert (late.members, engine.changed_watches) == ({"0"}, set())


def test_a_watch_that_is_dropped_even_while_it_fills_hears_no_more():
    timeline = Timeline()
    timeline.load(*({"id": number} for number in range(2000)))
    watch = timeline.engine.watch(None)
    slices = timeline.engine.fill(watch)
    next(slices)
    timeline.engine.unwatch(watch)
    finish(slices)
    timeline.set(id=1999, price=5)
    assert (watch.changes, timeline.engine.changed_watches) == ([], set())
