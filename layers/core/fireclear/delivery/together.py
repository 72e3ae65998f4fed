"""Runs jobs side by side, and joins the AWS calls that they make at about the same time."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")
Call = Callable[[list[Q]], Sequence[A | Exception]]  # an answer, or a failure, for each question

_PATIENCE = 0.1  # seconds: a job that has been busy for longer is not waited for

_threads = ThreadPoolExecutor(2_000, thread_name_prefix="deliver")  # started only when needed


class _Question(NamedTuple):
    call: Call[Any, Any]
    content: Any
    answer: Future[Any]


class Caller:
    """A job's way to make a joined call."""

    def __init__(self, inbox: "SimpleQueue[tuple[Caller, _Question | None]]") -> None:
        self._inbox = inbox

    def ask(self, call: Call[Q, A], question: Q) -> A:
        answer: Future[A] = Future()
        self._inbox.put((self, _Question(call, question, answer)))
        return answer.result()

    def work(self, job: "Callable[[Caller], A]") -> A:
        try:
            return job(self)
        finally:
            self._inbox.put((self, None))


def run(jobs: Sequence[Callable[[Caller], A]]) -> list[A]:
    """Each job has a thread, and this thread makes their calls."""
    inbox: SimpleQueue[tuple[Caller, _Question | None]] = SimpleQueue()
    busy_since = {Caller(inbox): time.monotonic() for _ in jobs}
    results = [_threads.submit(m.work, job) for m, job in zip(busy_since, jobs, strict=True)]
    asked: dict[Caller, _Question] = {}
    while busy_since or asked:
        patience = max(busy_since.values(), default=0) + _PATIENCE - time.monotonic()
        try:
            caller, question = inbox.get(timeout=max(patience, 0) if asked else None)
        except Empty:
            _answer(list(asked.values()))
            busy_since |= dict.fromkeys(asked, time.monotonic())
            asked.clear()
        else:
            del busy_since[caller]
            if question:
                asked[caller] = question
    return [result.result() for result in results]


def _answer(questions: list[_Question]) -> None:
    by_call = defaultdict(list)
    for question in questions:
        by_call[question.call].append(question)
    for call, group in by_call.items():
        try:
            answers = call([question.content for question in group])
        except Exception as failure:
            answers = [failure] * len(group)
        for question, answer in zip(group, answers, strict=True):
            if isinstance(answer, Exception):
                question.answer.set_exception(answer)
            else:
                question.answer.set_result(answer)
