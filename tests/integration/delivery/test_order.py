import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from fireclear import clock
from fireclear.backends.aws import clients
from fireclear.delivery import batch
from fireclear.local import pollers, template
from fireclear.settings import settings
from fireclear.store import outbox, queues, table
from tests.support.deliveries import (
    Emitter,
    dead_letter_queue,
    delivery,
    flaps,
    item,
    publish,
    queued,
    settled,
    waiting,
)
from tests.support.waiting import until


def test_a_refused_fire_is_accepted_before_its_clear_while_other_rows_flow(worker, receiver):
    high = Emitter(receiver.url)
    receiver.answer = lambda request: 503 if request.json["key"] == {"id": 1} else 200
    fire = high.fire(1)
    waiting(fire, "retry")
    clear, other = high.clear(1), high.fire(2)
    assert receiver.wait_for(1) == [other]
    receiver.answer = lambda request: 200
    assert receiver.wait_for(3) == [other, fire, clear]
    assert [each.json for each in receiver.requests].count(clear) == 1


def test_wake_ups_that_are_reversed_and_repeated_send_each_event_once_in_order(step, receiver):
    emitted = Emitter(receiver.url).record(flaps(3))
    for event in reversed(emitted):
        publish([event, event])
        step()
    assert [each.json for each in receiver.requests] == emitted
    assert queued() == 0


def test_an_event_that_comes_while_another_is_being_sent_is_left_to_that_worker(step, receiver):
    high, meanwhile = Emitter(receiver.url), []

    def answer(request):
        if not meanwhile:
            meanwhile.append(high.clear())
            step()
            meanwhile.append(queued())
        return 200

    receiver.answer = answer
    fire = high.fire()
    step()
    clear, messages = meanwhile
    assert messages == 1
    assert [each.json for each in receiver.requests] == [fire, clear]


def test_a_retry_that_wakes_before_the_outbox_names_it_is_not_deleted(step, receiver, monkeypatch):
    monkeypatch.setattr(queues, "_LONGEST_WAIT", 0)
    hooks, early = clients.client("sqs").meta.events, []
    receiver.answer = lambda request: 503
    fire = Emitter(receiver.url).fire()
    name = "after-call.*.SendMessageBatch"
    hooks.register(name, lambda **_: early.append(step("retry_queue")), unique_id="early")
    step()
    hooks.unregister(name, unique_id="early")
    assert (early, queued()) == ([1], 1)
    receiver.answer = lambda request: 200
    until(lambda: step("retry_queue") and receiver.events == [fire])


def test_a_row_that_flaps_through_an_outage_waits_as_one_message_and_drains_in_order(
    worker, receiver, monkeypatch
):
    monkeypatch.setattr(batch, "_SHARE", clock.SECOND // 5)  # so the drain takes many invocations
    sent = []
    hooks = clients.client("sqs").meta.events
    receiver.answer = lambda request: 503
    emitted = Emitter(receiver.url).emit(flaps(500))
    waiting(emitted[0], "retry")
    until(lambda: queued() == 1)
    hooks.register("before-call.*.SendMessageBatch", note := lambda **call: sent.append(call))
    receiver.answer = lambda request: 200
    try:
        receiver.wait_for(1000, seconds=90)
        until(lambda: queued() == 0)
    finally:
        hooks.unregister("before-call.*.SendMessageBatch", note)
    assert [each.json for each in receiver.accepted] == emitted
    assert sent == [], "Lambda cuts off a function that keeps sending to its own queue"


def test_slow_receivers_overlap_and_hold_back_neither_a_fast_one_nor_its_record(handler, receiver):
    release = threading.Event()
    receiver.answer = lambda request: 200 if request.path == "/hook" or release.wait(30) else 500
    slow, fast = Emitter(f"{receiver.url}/slow", name="slow"), Emitter(receiver.url)
    slow.emit([(row, "FIRE") for row in range(15)])
    in_a_slow_batch = fast.emit(flaps(2))
    slow.emit([(row, "FIRE") for row in range(15, 20)])
    with pollers.polling(handler):
        assert settled(in_a_slow_batch[-1])["outcome"] == "delivered"
        until(lambda: len(receiver.requests) == 24)
        assert receiver.events == in_a_slow_batch
        release.set()
        receiver.wait_for(24)
    assert len(receiver.requests) == 24


def test_the_largest_rows_are_delivered_and_recorded(step, receiver):
    emitted = Emitter(receiver.url).emit(flaps(2) + flaps(2, row=2), text="é" * 1_000_000)
    while step():
        pass
    assert all(event["truncated"] for event in receiver.wait_for(8))
    assert {delivery(event)["outcome"] for event in emitted} == {"delivered"}


def test_a_storm_takes_well_under_one_aws_request_an_event(step, receiver):
    calls = []
    Emitter(receiver.url).emit([(row, kind) for kind in ("FIRE", "CLEAR") for row in range(50)])
    hooks = [clients.client(service).meta.events for service in ("sqs", "dynamodb")]
    for each in hooks:
        each.register("before-call.*.*", lambda **call: calls.append(call), unique_id="count")
    while step():
        pass
    for each in hooks:
        each.unregister("before-call.*.*", unique_id="count")
    assert len(receiver.requests) == 100
    assert len(calls) <= 85


@contextmanager
def worker_process():
    command = [sys.executable, "-m", "tests.support.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=template.ROOT) as process:
        try:
            yield process
        finally:
            process.kill()


def test_what_a_killed_worker_had_claimed_is_still_delivered(short_claims, handler, receiver):
    high = Emitter(receiver.url)
    emitted = high.emit(flaps(2, row=1) + flaps(2, row=2))
    with worker_process() as process:
        receiver.answer = lambda request: process.kill()
        process.wait(60)
    assert outbox.from_item(table.get(outbox.key(emitted[0]["alert_id"]))).claimed
    receiver.answer = lambda request: 410 if request.json == emitted[4] else 200
    with pollers.polling(handler):
        arrived = receiver.wait_for(7)
        until(lambda: queued() == 0)
    assert sorted(arrived, key=lambda event: event["key"]["id"]) == emitted[:4] + emitted[5:]
    assert [each["event_id"] for each in dead_letter_queue()] == [emitted[4]["event_id"]]


def test_a_worker_that_wakes_after_its_claim_was_taken_sends_no_more(
    short_claims, handler, receiver
):
    emitted = Emitter(receiver.url).emit(flaps(2))
    with worker_process() as process:
        receiver.answer = lambda request: process.send_signal(signal.SIGSTOP) or 200
        until(lambda: receiver.accepted, seconds=60)
        receiver.answer = lambda request: 200
        with pollers.polling(handler):
            assert settled(emitted[-1])["outcome"] == "delivered"
        process.send_signal(signal.SIGCONT)
        process.stdin.close()
        assert process.wait(30) == 0
    assert [each.json for each in receiver.requests] == [emitted[0], *emitted]


def test_an_alert_whose_message_was_purged_recovers_with_its_next_event(
    step, receiver, monkeypatch
):
    high = Emitter(receiver.url)
    receiver.answer = lambda request: 503
    fire = high.fire()
    step()
    clients.client("sqs").purge_queue(QueueUrl=settings().retry_queue)
    receiver.answer = lambda request: 200
    monkeypatch.setattr(clock, "now", lambda now=clock.now: now() + clock.DAY)
    clear = high.clear()
    step()
    assert receiver.events == [fire, clear]


def test_an_event_for_the_bus_only_is_passed_over(step, receiver):
    high = Emitter(receiver.url)
    destination, high.destination = high.destination, None
    high.name = destination.id  # the same alert, before and after it was given a webhook
    unsent = high.emit(flaps(20))
    while step():
        pass
    assert delivery(unsent[0])["outcome"] == "bus_only"
    assert table.get(outbox.key(unsent[0]["alert_id"])) is None
    high.destination = destination
    fire = high.fire()
    step()
    assert receiver.events == [fire]
    assert fire["alert_id"] == unsent[0]["alert_id"]


def test_an_event_expires_only_once_it_is_settled(step, receiver):
    fire = Emitter(receiver.url).fire()
    assert "expires" not in item(fire)
    step()
    assert item(fire)["expires"] > table.expiry(89)


def test_messages_that_name_no_event_stop_nothing(step, receiver):
    unknown = json.dumps({"detail": {"alert_id": "a" * 32, "sequence": 1}})
    malformed = ["not json", "[]", '{"detail": {"alert_id": "a#b", "sequence": -1}}']
    for body in [unknown, *malformed]:
        clients.client("sqs").send_message(QueueUrl=settings().delivery_queue, MessageBody=body)
    fire = Emitter(receiver.url).fire()
    step()
    assert receiver.events == [fire]
    assert queued() == 0
    assert sorted(each["message"] for each in dead_letter_queue()) == sorted(malformed)


def test_a_batch_that_cannot_be_read_fails_loudly_and_is_kept(step, receiver, monkeypatch):
    Emitter(receiver.url).fire()
    monkeypatch.setenv("FIRECLEAR_TABLE", "missing")
    settings.cache_clear()
    with pytest.raises(RuntimeError, match="no message of the batch"):
        step()
    assert queued() == 1


def test_metrics_count_outcomes_and_no_output_names_a_secret(
    step, receiver, monkeypatch, capfd, caplog
):
    monkeypatch.delenv("POWERTOOLS_METRICS_DISABLED")
    receiver.answer = lambda request: {1: 200, 2: 410}[request.json["key"]["id"]]
    high = Emitter(f"{receiver.url}/hush?key=hush", headers={"X-Key": "hush"})
    _, gone = high.emit([(1, "FIRE"), (2, "FIRE")])
    step()
    printed = capfd.readouterr().out
    [metrics] = [json.loads(line) for line in printed.splitlines() if '"_aws"' in line]
    assert metrics["WebhooksDelivered"] == metrics["WebhookAttemptsFailed"] == [1]
    assert metrics["DeadLetters"] == [1]
    assert "hush" not in f"{printed}{caplog.text}{item(gone)}{dead_letter_queue()}"
