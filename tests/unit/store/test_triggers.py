import json
from dataclasses import replace

from fireclear.delivery import formats
from fireclear.engine.transitions import State, Transition
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.rows.codec import Codec
from fireclear.stream.ledger import Ledger
from tests.support.timeline import COLUMNS, schema_of, trigger


def save(store, old=None, **fields):
    transaction = store.triggers.transaction(store.sources.get("prices"))
    fields |= {"change": transaction.last_change + 1, "revision": old.revision + 1 if old else 1}
    new = replace(old, **fields) if old else trigger(**fields)
    transaction.add(old, new)
    transaction.commit()
    return new


def test_a_trigger_stays_deleted_if_its_deletion_expires_first(store, table):
    edited = save(store, save(store, fire="price > 1"), fire="price > 2")
    kept = save(store, name="kept", fire="price > 3")
    deleted = save(store, edited, deleted=True)
    table.delete_many([("changes#prices#4", f"{deleted.change:018}")])  # TTL keeps no order
    assert store.triggers.changes("prices", 0, deleted.change) == [kept]
    assert store.triggers.changes("prices", 1, kept.change) == [edited, kept]


def test_a_message_gives_the_rule_of_its_own_trigger_not_of_a_namesake(store):
    first, ledger = save(store, id="first", fire="price > 1"), Ledger("prices")
    fired = Transition(first, "1", State.OPEN, 0, "1\t5\tFX\t\\N", "FIRE")
    ledger.enter([fired], Codec(schema_of(COLUMNS)))
    save(store, first, deleted=True)
    save(store, id="second", fire="price > 2")
    slack = Destination.new(DestinationSpec(url="https://example.com/hook", format="slack"))
    store.alerts.record("prices", ledger.changes)
    [delivery], _ = store.history.page(["prices"], None, None, None, 1, None, False)
    assert "Fires when price &gt; 1" in json.loads(formats.body(store, slack, delivery))["text"]
