import json
import random
from dataclasses import replace

import pytest

from fireclear.backends.table import Put, Update
from fireclear.delivery.claims import Claims
from fireclear.delivery.turn import Turn
from fireclear.engine.transitions import State, Transition
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.rows.codec import Codec
from fireclear.store.flows import Flow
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


def test_a_message_gives_the_rule_of_its_own_trigger_not_of_a_namesake(store, runtime):
    first, ledger = save(store, id="first", fire="price > 1"), Ledger("prices")
    fired = Transition(first, "1", State.OPEN, 0, "1\t5\tFX\t\\N", "FIRE")
    ledger.enter([fired], Codec(schema_of(COLUMNS)))
    save(store, first, deleted=True)
    save(store, id="second", fire="price > 2")
    slack = Destination.new(DestinationSpec(url="https://example.com/hook", format="slack"))
    store.alerts.record("prices", ledger.changes)
    [delivery], _ = store.history.page(["prices"], None, None, None, 1, None, False)
    turn = Turn(delivery.alert_id)
    turn.ahead = [delivery]
    [body] = Claims(runtime, slack, Flow()).claim(turn, 1, 0).bodies
    assert "Fires when price &gt; 1" in json.loads(body)["text"]


@pytest.mark.parametrize("as_released", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_snapshot_has_the_triggers_as_they_were_at_any_change(store, table, seed, as_released):
    chance, present, history = random.Random(seed), {}, [[]]
    for number in range(1, 40):
        name = chance.choice("abcd")
        old = present.pop(name, None)
        fields = {"deleted": chance.random() < 0.3} if old else {"name": name, "id": str(number)}
        if not (new := save(store, old, fire=f"price > {number}", **fields)).deleted:
            present[name] = new
        history.append(sorted(present.values(), key=lambda each: each.change))
        if as_released:
            table.write(
                [Update((f"changes#prices#{number % 8}", f"{number:018}"), {"replaces": None})]
            )
    for change, expected in enumerate(history):
        assert sorted(store.triggers.snapshot("prices", change), key=lambda t: t.change) == expected


def test_a_record_with_a_field_from_a_later_release_is_read(store, table):
    saved = save(store, fire="price > 1")
    [item] = [each for shard in range(8) for each in table.query(f"triggers#prices#{shard}")]
    table.write([Put(item | {"body": json.dumps(json.loads(item["body"]) | {"later": 1})})])
    assert store.triggers.get("prices", saved.name) == saved
