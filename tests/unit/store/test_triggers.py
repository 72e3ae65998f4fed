import json

from fireclear.delivery import formats
from fireclear.engine.transitions import State, Transition
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.rows.codec import Codec
from fireclear.store import history, sources, table, triggers
from fireclear.store.outbox import Delivery
from fireclear.stream.ledger import Ledger
from tests.support.timeline import COLUMNS, schema_of, trigger


def save(old=None, **fields):
    transaction = triggers.Transaction(sources.get("prices"))
    fields |= {"change": transaction.last_change + 1, "revision": old.revision + 1 if old else 1}
    new = old.model_copy(update=fields) if old else trigger(**fields)
    transaction.add(old, new, [])
    transaction.commit()
    return new


def test_a_trigger_stays_deleted_if_its_deletion_expires_first(resources):
    edited = save(save(fire="price > 1"), fire="price > 2")
    kept = save(name="kept", fire="price > 3")
    deleted = save(edited, deleted=True)
    table.write(table.delete(triggers.change_key("prices", deleted.change)))  # TTL keeps no order
    assert triggers.changes("prices", 0, deleted.change) == [kept]
    assert triggers.changes("prices", 1, kept.change) == [edited, kept]


def test_a_message_gives_the_rule_of_its_own_trigger_not_of_a_namesake(resources):
    first, ledger = save(id="first", fire="price > 1"), Ledger("prices")
    fired = Transition(first, "1", State.OPEN, 0, "1\t5\tFX\t\\N", "FIRE")
    ledger.enter([fired], Codec(schema_of(COLUMNS)))
    save(first, deleted=True)
    save(id="second", fire="price > 2")
    slack = Destination.new(DestinationSpec(url="https://example.com/hook", format="slack"))
    delivery = Delivery(history.item("prices", ledger.changes[0], 0, slack.id))
    assert "Fires when price &gt; 1" in json.loads(formats.body(slack, delivery))["text"]
