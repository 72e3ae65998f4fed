import json

import pytest

from fireclear.model import events
from fireclear.stream.ledger import Ledger
from tests.support.timeline import COLUMNS, Timeline


class Story:
    def __init__(self, columns=COLUMNS, **fields):
        self.timeline, self.ledger = Timeline(columns, **fields), Ledger("prices")

    def cut(self):
        """The entry for the timeline's last call."""
        self.ledger.enter(self.timeline.transitions, self.timeline.engine.codec)
        return self.ledger.cut()

    def event(self):
        [change] = self.cut().changes
        assert len(change.body) <= events.MAX_BYTES
        return json.loads(change.body)


def test_a_hold_takes_no_sequence_and_only_open_alerts_count():
    story = Story(fire="price > 100", fire_after="5s")
    story.timeline.set(price=101)
    held = story.cut()
    assert ([change.sequence for change in held.changes], held.open_alerts) == ([0], {})
    story.timeline.wait("5s")
    fired = story.cut()
    assert ([change.sequence for change in fired.changes], fired.open_alerts) == ([1], {"watch": 1})
    story.timeline.set(price=1)
    assert (story.cut().open_alerts, story.ledger.records) == ({"watch": 0}, {})


@pytest.mark.parametrize(
    "note",
    ['"\\ud800"', '"\\u0000"', "\0\uffff", "[" * 5_000 + "]" * 5_000, "9" * 5_000, "[1e999, 0.1]"],
    ids=["half a character", "escaped NUL", "raw NUL", "deep", "long number", "infinite"],
)
def test_an_awkward_row_clears_after_a_restart_as_it_fired(note):
    story = Story({"id": "Integer", "price": "Float", "note": "JSON"}, fire="price > 100")
    story.timeline.step(rows=["1\t101\t" + note.replace("\\", "\\\\")])
    fire = story.event()
    story.timeline.restart()
    story.timeline.load()
    clear = story.event()
    assert (clear["event_type"], clear["alert_id"]) == ("CLEAR", fire["alert_id"])
    assert clear["data"] == fire["data"]


def test_a_remembered_row_that_only_just_fitted_is_cut_as_text():
    story = Story(fire="price > 100")
    story.timeline.set(price=101, desk="a\n" + "x" * (events.MAX_BYTES - 150))
    fire = story.event()
    story.timeline.restart()
    story.timeline.load()
    clear = story.event()
    assert clear["truncated"]
    assert clear["data"]["desk"][:5] == fire["data"]["desk"][:5] == "a\nxxx"
