import csv
import json
import random
from collections import Counter

from fireclear import clock
from tests.support.materialize import Materialize
from tests.support.waiting import until

COLUMNS = {"id": "Integer", "desk": "String", "net": "Float", "seen": "Timestamp"}
TRIGGERS = {
    "plain": {"fire": "net > 100"},
    "hysteresis": {"fire": "net > 100", "clear": "net < 90", "on_existing": "fire"},
    "held": {"fire": "net > 95", "fire_after": "20s", "clear_after": "15s"},
    "stale": {"fire": "age(seen) > 25s AND desk <> 'EQ'", "labels": {"severity": "info"}},
    "fact": {"fire": "desk LIKE 'F%' AND net > 110", "fire_only": True},
}
COMPARED = "timestamp", "event_type", "trigger_name", "key", "data", "reason", "source", "labels"


def test_the_same_changes_give_the_same_events_as_a_running_stack(stack, terminal):
    chance, start = random.Random(6), clock.now() // 1000 - 1_800_000

    def row(id, at):
        net = chance.choice([None, 80, 89.5, 92, 97, 101, 115.25])
        desk = chance.choice(["FX", "EQ", 'F"x,\t\\\né'])
        return {"id": id, "desk": desk, "net": net, "seen": clock.iso(at * 1000)}

    existing = [row(id, start) | {"net": 101} for id in range(3)]
    with Materialize(ticking=False) as server:
        view = server.view("agreeing", COLUMNS, "id", existing, at=start)
        triggers = [{"source": view.name, "name": name, **each} for name, each in TRIGGERS.items()]
        terminal.configure(sources={view.name: view.source()}, triggers=triggers)
        terminal("apply")

        changes = [{"id": 99, "at": start, "deleted": True}]  # when the triggers were created
        for _ in range(60):
            at = view.now + chance.choice([1, 1_000, 5_000, 5_000, 15_000])
            ids = chance.sample(range(6), chance.randint(1, 3))
            deleted = [id for id in ids if chance.random() < 0.1]
            rows = [row(id, at) for id in ids if id not in deleted]
            view.commit(*rows, deleted=deleted, at=at)
            changes += [each | {"at": at} for each in rows]
            changes += [{"id": id, "at": at, "deleted": True} for id in deleted]
        view.commit(at=view.now + 60_000)

        for name, lines in ("existing.csv", existing), ("changes.csv", changes):
            with open(name, "w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, [*COLUMNS, "at", "deleted"])
                writer.writeheader()
                writer.writerows(lines)
        options = "--existing existing.csv --time at --delete deleted --run-on 1m --json"
        offline = json.loads(terminal(f"backtest fireclear.yaml changes.csv {options}").stdout)

        def history():
            found = json.loads(terminal("events --source agreeing --since 1h --json").stdout)
            return len(found) >= len(offline["events"]) and found

        live = until(history)

    def by_alert(events):
        events = sorted(events, key=lambda e: (e["trigger_name"], e["key"]["id"], e["sequence"]))
        return [{name: event[name] for name in COMPARED} for event in events]

    assert by_alert(offline["events"]) == by_alert(live)
    assert min(Counter(event["trigger_name"] for event in live)[name] for name in TRIGGERS) >= 5
    assert {event["reason"] for event in live} == {
        "condition",
        "existing",
        "unknown",
        "row_deleted",
    }
