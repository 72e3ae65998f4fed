from hypothesis import given
from hypothesis import strategies as st

from fireclear.backends.table import Update
from fireclear.engine.transitions import State
from fireclear.settings import Settings
from fireclear.store import history
from fireclear.store.alerts import Counts
from fireclear.store.journal_entries import AlertState, StateChange
from fireclear.store.store import Store

SHOWN = b'{"key":{},"data":{},"labels":{}}'


def change(sequence, event_type, destination=None, alert_id="a", body=b"{}"):
    state, opened_at = (State.OPEN, 0) if event_type == "FIRE" else (State.CALM, None)
    record = AlertState("t", "1", state, 0, alert_id, "high", opened_at, SHOWN)
    return StateChange(record, sequence, event_type, body, destination)


def test_a_stale_task_neither_reopens_an_alert_nor_rewrites_its_events(store, table):
    fire, clear = change(1, "FIRE", "old"), change(4, "CLEAR", "new")
    store.alerts.record("prices", [fire])
    assert len(store.alerts.page(["prices"], "high", 10, None)[0]) == 1
    table.write([Update(history.key("a", 1), {"delivery": "sent"})])
    store.alerts.record("prices", [fire, clear])
    store.alerts.record("prices", [fire])
    assert store.alerts.page(["prices"], None, 10, None) == ([], None)
    line = [(i["previous"], i["destination"], i.get("delivery")) for i in table.query("event#a")]
    assert line == [(0, "old", "sent"), (1, "old", None)]


def test_a_stale_count_does_not_hold_back_the_others(store):
    store.alerts.save_counts("prices", Counts(2, {"a": 0}))
    store.alerts.save_counts("prices", Counts(1, {"a": 5, "b": 7}))
    assert store.alerts.counts("prices", "abc") == {"a": 0, "b": 7, "c": 0}


@given(st.lists(st.tuples(st.integers(1, 150), st.sampled_from([1, 250_000])), max_size=8))
def test_batches_fit_a_transaction_and_keep_each_alerts_order(runs):
    changes = []
    for alert_id, (count, size) in enumerate(runs):
        body, start = bytes(size), len(changes) + 1
        changes += [change(start + n, "FIRE", None, str(alert_id), body) for n in range(count)]
    lanes = list(Store.on_aws(Settings()).alerts.lanes(changes))
    for batch in (batch for lane in lanes for batch in lane):
        assert 2 * len(batch) + len({each.record.alert_id for each in batch}) <= 100
        assert sum(len(each.body) for each in batch) < 3_500_000
    for alert_id in map(str, range(len(runs))):
        found = [[c for b in lane for c in b if c.record.alert_id == alert_id] for lane in lanes]
        assert list(filter(None, found)) == [[c for c in changes if c.record.alert_id == alert_id]]
