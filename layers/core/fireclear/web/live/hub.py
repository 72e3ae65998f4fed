"""Where the stream task meets the sockets: which sources there are, and the watches on them."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from weakref import WeakKeyDictionary

from fireclear.engine.engine import Engine
from fireclear.engine.transitions import Transition
from fireclear.engine.watch import Watch
from fireclear.model.built_in import ALERTS, ALERTS_SCHEMA, SOURCES
from fireclear.model.schema import Schema
from fireclear.stream.runner import Runner
from fireclear.stream.task import StreamTask
from fireclear.web.live.alerts import OpenAlerts
from fireclear.web.live.client_socket import ClientSocket
from fireclear.web.live.shared_watch import Filter, SharedWatch

log = logging.getLogger(__name__)

LiveSource = Runner | OpenAlerts


class Hub:
    def __init__(self, task: StreamTask) -> None:
        self.connections: set[ClientSocket] = set()
        self.watches: dict[Watch, SharedWatch] = {}
        self.alerts = OpenAlerts(task.runners, self._changed)
        self._task, self.runtime = task, task.runtime
        self._by_filter: dict[tuple[Engine, Filter], SharedWatch] = {}
        self._dropping: set[asyncio.Task[None]] = set()
        self._states: WeakKeyDictionary[LiveSource, Hashable] = WeakKeyDictionary()
        self._waiting: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._turn = asyncio.Lock()
        task.observers.append(self._observe)

    def admit(self, connection: ClientSocket) -> None:
        """Close it, unless this task is the active one."""
        built_in = self._task.runners.get(SOURCES)  # the first to know that a term is ending
        if not self._task.active or (built_in and built_in.closed):
            connection.close(1013, "this stream task is standing by; connect again")

    def source(self, name: str) -> LiveSource | None:
        return self.alerts if name == ALERTS else self._task.runners.get(name)

    def schemas(self) -> dict[str, Schema | None]:
        """None for a source that has never described itself."""
        followed = {name: each.status.schema for name, each in self._task.runners.items()}
        return followed | {ALERTS: ALERTS_SCHEMA}

    def when(self, condition: Callable[[], bool]) -> asyncio.Future[None]:
        """Done once `condition` holds. It is asked each time that a source changes its state."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if condition():
            future.set_result(None)
        else:
            self._waiting[future] = condition
            future.add_done_callback(self._waiting.pop)
        return future

    def change(self, name: str) -> asyncio.Future[None]:
        """Done once the source of this name changes its state, is replaced or is removed."""
        source = self.source(name)
        state = source and _state(source)
        return self.when(
            lambda: self.source(name) is not source or (source and _state(source)) != state
        )

    def using(self, name: str) -> AbstractContextManager[None]:
        return self.alerts.in_use() if name == ALERTS else nullcontext()

    async def turn(self) -> None:
        """However many loads there are, the stream waits for only one slice of one of them."""
        async with self._turn:
            await asyncio.sleep(0)

    @contextmanager
    def watching(self, source: LiveSource, engine: Engine, wanted: Filter) -> Iterator[SharedWatch]:
        """Enter it with the source's lock held."""
        shared = self._by_filter.get((engine, wanted)) or SharedWatch(engine, wanted)
        self.watches[shared.watch] = shared
        if not wanted.sticky:  # what a sticky watch holds depends on when it began
            self._by_filter[engine, wanted] = shared
        shared.users += 1
        try:
            yield shared
        finally:
            shared.users -= 1
            if not shared.users:
                self._by_filter.pop((engine, wanted), None)
                del self.watches[shared.watch]
                dropping = asyncio.create_task(self._drop(source, shared))
                self._dropping.add(dropping)
                dropping.add_done_callback(self._dropping.remove)

    async def _drop(self, source: LiveSource, shared: SharedWatch) -> None:
        emptying = shared.engine.empty(shared.watch)
        while True:
            async with source.lock:
                if next(emptying, True):
                    return shared.engine.unwatch(shared.watch)
            await self.turn()

    def _observe(self, runner: Runner, transitions: list[Transition]) -> None:
        self.alerts.note(runner, transitions)
        self._changed(runner)

    def _changed(self, source: LiveSource) -> None:
        if source.engine and not source.closed:  # a closed one may have stopped in mid-load
            self._dispatch(source.engine)
        if (state := _state(source)) != self._states.get(source):
            self._states[source] = state
            for connection in self.connections:
                self.admit(connection)
            for future, condition in self._waiting.items():
                if not future.done() and condition():
                    future.set_result(None)

    def _dispatch(self, engine: Engine) -> None:
        try:
            for watch in engine.changed_watches:
                if shared := self.watches.get(watch):
                    shared.dispatch()
        except Exception:  # nobody may go on as if nothing was missed
            log.exception("Could not send changes to subscribers")
            for connection in self.connections:
                connection.close(1011, "changes were lost; connect again")
        engine.changed_watches.clear()


def _state(source: LiveSource) -> Hashable:
    return id(source.engine), source.status.status, source.closed
