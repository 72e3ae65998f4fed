import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest

from fireclear import clock
from fireclear.delivery import batch
from fireclear.local import pollers, template
from fireclear.store import history, queues
from tests.support.deliveries import (
    Emitter,
    client,
    dead_letter_queue,
    delivery,
    flaps,
    publish,
    queued,
    settled,
    waiting,
)
from tests.support.runtimes import environment
from tests.support.waiting import until


def item(table, event):
    return table.get(history.key(event["alert_id"], event["sequence"]))


def invoke_lambda(runtime, **changed):
    """Give the delivery queue's messages to a fresh copy of the deployed handler."""
    records = [
        {
            "messageId": each.id,
            "receiptHandle": each.receipt,
            "body": each.body,
            "attributes": {"SentTimestamp": each.sent_at // 1_000},
            "eventSourceARN": "arn:aws:sqs:us-east-1:000000000000:delivery",
        }
        for each in pollers.receive(runtime, "delivery")
    ]
    context = SimpleNamespace(get_remaining_time_in_millis=lambda: 30_000)
    with mock.patch.dict(os.environ, environment(runtime.settings) | changed):
        return template.handler.__wrapped__("deliver").handler({"Records": records}, context)


def test_a_refused_fire_is_accepted_before_its_clear_while_other_rows_flow(
    worker, receiver, runtime
):
    high = Emitter(runtime, receiver.url)
    receiver.answer = lambda request: 503 if request.json["key"] == {"id": 1} else 200
    fire = high.fire(1)
    waiting(runtime, fire, "retry")
    clear, other = high.clear(1), high.fire(2)
    assert receiver.wait_for(1) == [other]
    receiver.answer = lambda request: 200
    assert receiver.wait_for(3) == [other, fire, clear]
    assert [each.json for each in receiver.requests].count(clear) == 1


def test_wake_ups_that_are_reversed_and_repeated_send_each_event_once_in_order(
    step, receiver, runtime
):
    emitted = Emitter(runtime, receiver.url).record(flaps(3))
    for event in reversed(emitted):
        publish(runtime, [event, event])
        step()
    assert [each.json for each in receiver.requests] == emitted
    assert queued(runtime) == 0


def test_an_event_that_comes_while_another_is_being_sent_is_left_to_that_worker(
    step, receiver, runtime
):
    high, meanwhile = Emitter(runtime, receiver.url), []

    def answer(request):
        if not meanwhile:
            meanwhile.append(high.clear())
            step()
            meanwhile.append(queued(runtime))
        return 200

    receiver.answer = answer
    fire = high.fire()
    step()
    clear, messages = meanwhile
    assert messages == 1
    assert [each.json for each in receiver.requests] == [fire, clear]


def test_a_retry_that_wakes_before_the_outbox_names_it_is_not_deleted(
    step, receiver, monkeypatch, runtime
):
    monkeypatch.setattr(queues, "_LONGEST_WAIT", 0)
    hooks, early = client(runtime, "sqs").meta.events, []
    receiver.answer = lambda request: 503
    fire = Emitter(runtime, receiver.url).fire()
    name = "after-call.*.SendMessageBatch"
    hooks.register(name, lambda **_: early.append(step("retry")), unique_id="early")
    step()
    hooks.unregister(name, unique_id="early")
    assert (early, queued(runtime)) == ([1], 1)
    receiver.answer = lambda request: 200
    until(lambda: step("retry") and receiver.events == [fire])


def test_a_row_that_flaps_through_an_outage_waits_as_one_message_and_drains_in_order(
    worker, receiver, monkeypatch, runtime
):
    monkeypatch.setattr(batch, "_SHARE", clock.SECOND // 5)  # so the drain takes many invocations
    sent = []
    hooks = client(runtime, "sqs").meta.events
    receiver.answer = lambda request: 503
    emitted = Emitter(runtime, receiver.url).emit(flaps(500))
    waiting(runtime, emitted[0], "retry")
    until(lambda: queued(runtime) == 1)
    hooks.register("before-call.*.SendMessageBatch", note := lambda **call: sent.append(call))
    receiver.answer = lambda request: 200
    try:
        receiver.wait_for(1000, seconds=90)
        until(lambda: queued(runtime) == 0)
    finally:
        hooks.unregister("before-call.*.SendMessageBatch", note)
    assert [each.json for each in receiver.accepted] == emitted
    assert sent == [], "Lambda cuts off a function that keeps sending to its own queue"


def test_slow_receivers_overlap_and_hold_back_neither_a_fast_one_nor_its_record(receiver, runtime):
    release = threading.Event()
    receiver.answer = lambda request: 200 if request.path == "/hook" or release.wait(30) else 500
    slow, fast = (
        Emitter(runtime, f"{receiver.url}/slow", name="slow"),
        Emitter(runtime, receiver.url),
    )
    slow.emit([(row, "FIRE") for row in range(15)])
    in_a_slow_batch = fast.emit(flaps(2))
    slow.emit([(row, "FIRE") for row in range(15, 20)])
    with pollers.polling(runtime):
        assert settled(runtime, in_a_slow_batch[-1])["outcome"] == "delivered"
        until(lambda: len(receiver.requests) == 24)
        assert receiver.events == in_a_slow_batch
        release.set()
        receiver.wait_for(24)
    assert len(receiver.requests) == 24


def test_the_largest_rows_are_delivered_and_recorded(step, receiver, runtime):
    emitted = Emitter(runtime, receiver.url).emit(flaps(2) + flaps(2, row=2), text="é" * 1_000_000)
    while step():
        pass
    assert all(event["truncated"] for event in receiver.wait_for(8))
    assert {delivery(runtime, event)["outcome"] for event in emitted} == {"delivered"}


def test_a_storm_takes_well_under_one_aws_request_an_event(step, receiver, runtime):
    calls = []
    Emitter(runtime, receiver.url).emit(
        [(row, kind) for kind in ("FIRE", "CLEAR") for row in range(50)]
    )
    hooks = [client(runtime, service).meta.events for service in ("sqs", "dynamodb")]
    for each in hooks:
        each.register("before-call.*.*", lambda **call: calls.append(call), unique_id="count")
    while step():
        pass
    for each in hooks:
        each.unregister("before-call.*.*", unique_id="count")
    assert len(receiver.requests) == 100
    assert len(calls) <= 85


@contextmanager
def worker_process(runtime):
    command = [sys.executable, "-m", "tests.support.worker"]
    env = os.environ | environment(runtime.settings)
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=template.ROOT, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def test_what_a_killed_worker_had_claimed_is_still_delivered(
    short_claims, receiver, store, runtime
):
    high = Emitter(runtime, receiver.url)
    emitted = high.emit(flaps(2, row=1) + flaps(2, row=2))
    with worker_process(runtime) as process:
        receiver.answer = lambda request: process.kill()
        process.wait(60)
    assert store.outboxes.get_each([emitted[0]["alert_id"]])[0].claimed
    receiver.answer = lambda request: 410 if request.json == emitted[4] else 200
    with pollers.polling(runtime):
        arrived = receiver.wait_for(7)
        until(lambda: queued(runtime) == 0)
    assert sorted(arrived, key=lambda event: event["key"]["id"]) == emitted[:4] + emitted[5:]
    assert [each["event_id"] for each in dead_letter_queue(runtime)] == [emitted[4]["event_id"]]


def test_a_worker_that_wakes_after_its_claim_was_taken_sends_no_more(
    short_claims, receiver, runtime
):
    emitted = Emitter(runtime, receiver.url).emit(flaps(2))
    with worker_process(runtime) as process:
        receiver.answer = lambda request: process.send_signal(signal.SIGSTOP) or 200
        until(lambda: receiver.accepted, seconds=60)
        receiver.answer = lambda request: 200
        with pollers.polling(runtime):
            assert settled(runtime, emitted[-1])["outcome"] == "delivered"
        process.send_signal(signal.SIGCONT)
        process.stdin.close()
        assert process.wait(30) == 0
    assert [each.json for each in receiver.requests] == [emitted[0], *emitted]


def test_an_alert_whose_message_was_purged_recovers_with_its_next_event(
    step, receiver, runtime, parts
):
    high = Emitter(runtime, receiver.url)
    receiver.answer = lambda request: 503
    fire = high.fire()
    step()
    client(runtime, "sqs").purge_queue(QueueUrl=runtime.settings.retry_queue)
    receiver.answer = lambda request: 200
    parts.skip(clock.DAY)
    clear = high.clear()
    step()
    assert receiver.events == [fire, clear]


def test_an_event_for_the_bus_only_is_passed_over(step, receiver, runtime, table):
    high = Emitter(runtime, receiver.url)
    destination, high.destination = high.destination, None
    high.name = destination.id  # the same alert, before and after it was given a webhook
    unsent = high.emit(flaps(20))
    while step():
        pass
    assert delivery(runtime, unsent[0])["outcome"] == "bus_only"
    assert table.get((f"outbox#{unsent[0]['alert_id']}", "outbox")) is None
    high.destination = destination
    fire = high.fire()
    step()
    assert receiver.events == [fire]
    assert fire["alert_id"] == unsent[0]["alert_id"]


def test_an_event_expires_only_once_it_is_settled(step, receiver, runtime, table):
    fire = Emitter(runtime, receiver.url).fire()
    assert "expires" not in item(table, fire)
    step()
    assert item(table, fire)["expires"] > (clock.now() + 89 * clock.DAY) / clock.SECOND


def test_messages_that_name_no_event_stop_nothing(step, receiver, runtime):
    unknown = json.dumps({"detail": {"alert_id": "a" * 32, "sequence": 1}})
    malformed = ["not json", "[]", '{"detail": {"alert_id": "a#b", "sequence": -1}}']
    for body in [unknown, *malformed]:
        client(runtime, "sqs").send_message(
            QueueUrl=runtime.settings.delivery_queue, MessageBody=body
        )
    fire = Emitter(runtime, receiver.url).fire()
    step()
    assert receiver.events == [fire]
    assert queued(runtime) == 0
    assert sorted(each["message"] for each in dead_letter_queue(runtime)) == sorted(malformed)


def test_a_batch_that_cannot_be_read_fails_loudly_and_is_kept(receiver, runtime):
    Emitter(runtime, receiver.url).fire()
    with pytest.raises(RuntimeError, match="no message of the batch"):
        invoke_lambda(runtime, FIRECLEAR_TABLE="missing")
    assert queued(runtime) == 1


def test_metrics_count_outcomes_and_no_output_names_a_secret(
    receiver, capfd, caplog, runtime, table
):
    receiver.answer = lambda request: {1: 200, 2: 410}[request.json["key"]["id"]]
    high = Emitter(runtime, f"{receiver.url}/hush?key=hush", headers={"X-Key": "hush"})
    _, gone = high.emit([(1, "FIRE"), (2, "FIRE")])
    invoke_lambda(runtime)
    printed = capfd.readouterr().out
    [metrics] = [json.loads(line) for line in printed.splitlines() if '"_aws"' in line]
    assert metrics["WebhooksDelivered"] == metrics["WebhookAttemptsFailed"] == [1]
    assert metrics["DeadLetters"] == [1]
    assert "hush" not in f"{printed}{caplog.text}{item(table, gone)}{dead_letter_queue(runtime)}"
