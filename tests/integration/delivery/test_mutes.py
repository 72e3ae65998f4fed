import pytest

from fireclear.errors import Conflict, Invalid, NotFound
from fireclear.model.mutes import Mute, MuteSpec
from fireclear.store import mutes
from tests.support.deliveries import Emitter, delivery, flaps, queued, settled, waiting
from tests.support.waiting import until


def mute(name="work", until="1h", **scope):
    made = Mute.new(MuteSpec(name=name, until=until, **scope or {"source": "positions"}))
    mutes.save(made)
    return made


def test_the_clear_of_a_delivered_fire_is_sent_during_a_mute(worker, receiver):
    high = Emitter(receiver.url)
    settled(fire := high.fire())
    mute()
    clear = high.clear()
    assert receiver.wait_for(2) == [fire, clear]


def test_deleting_a_mute_sends_only_the_alerts_that_are_still_open(worker, receiver):
    high = Emitter(receiver.url, retry_for="0")
    mute()
    waiting(recovered := high.fire(1), "mute")
    *flapped, still_open = high.emit([(1, "CLEAR"), *flaps(3, row=2), (2, "FIRE")])
    waiting(still_open, "mute")
    assert {settled(event)["outcome"] for event in [recovered, *flapped]} == {"muted"}
    assert receiver.requests == []
    mutes.delete("work")
    until(lambda: queued() == 0)
    assert receiver.events == [still_open]


def test_what_came_and_went_just_before_a_mute_ended_stays_unsent(step, receiver):
    high = Emitter(receiver.url)
    mute()
    high.fire()
    step()
    high.emit([(1, "CLEAR"), *flaps(2)])
    step()
    mutes.delete("work")
    until(lambda: step("retry_queue"))
    assert (receiver.requests, queued()) == ([], 0)


def test_a_breach_that_outlasts_a_mute_is_sent_however_soon_it_ends(step, receiver):
    high = Emitter(receiver.url)
    mute()
    fire = high.fire()
    step()
    mutes.delete("work")
    clear = high.clear()
    step()
    until(lambda: step("retry_queue"))
    assert receiver.events == [fire, clear]


def test_facts_that_never_clear_are_all_sent_when_a_mute_runs_out(worker, receiver):
    trades = Emitter(receiver.url)
    ends = mute(until="1s").until
    emitted = trades.emit([(1, "FIRE"), (1, "FIRE")])
    assert receiver.wait_for(2) == emitted
    assert receiver.requests[0].at >= ends / 1e6


def test_a_fire_that_may_have_arrived_gets_its_clear(step, receiver):
    high = Emitter(receiver.url)
    receiver.answer = lambda request: None
    fire = high.fire()
    step()
    mute()
    receiver.answer = lambda request: 200
    clear = high.clear()
    step()
    until(lambda: step("retry_queue"))
    assert receiver.events == [clear]
    assert delivery(fire)["outcome"] == "muted"


def test_a_mute_covers_only_what_matches_all_of_it(step, receiver):
    mute(source="positions", labels={"desk": "FX"})
    mute("elsewhere", source="trades", trigger="eq")
    fx = Emitter(receiver.url, name="fx", labels={"desk": "FX", "severity": "info"}).fire()
    eq = Emitter(receiver.url, name="eq", labels={"desk": "EQ"}).fire()
    step()
    assert receiver.events == [eq]
    assert delivery(fx)["waiting_for"] == "mute"


def test_mutes_have_unique_names_and_a_limit(resources, monkeypatch):
    monkeypatch.setattr(mutes, "MAX_MUTES", 2)
    first, second = mute("a"), mute("b")
    with pytest.raises(Conflict, match="'a'"):
        mute("a", trigger="other")
    with pytest.raises(Invalid, match="at most 2 mutes"):
        mute("c")
    with pytest.raises(NotFound, match="'c'"):
        mutes.delete("c")
    assert mutes.active() == [first, second]
