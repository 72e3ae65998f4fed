"""Drive a group of PostgreSQL sources as the stream task does, and keep what they say."""

import asyncio
from contextlib import aclosing, suppress

from fireclear.model.sources import source_config
from fireclear.sources import postgres
from fireclear.sources.messages import Cursor, Described, Down, Live, Load, Retained, Steps
from tests.support.waiting import eventually

STACK = "Test-Stack"


class Mirror:
    """One source, as its messages tell it."""

    def __init__(self, name, source):
        self.cursor = Cursor(name, source_config(source))
        self.commits = True  # whether what it has evaluated becomes durable
        self.schema = self.down = self.retained = None
        self.live, self.time = False, 0
        self.by_key = {}
        self.story = []  # each Load, and each Step that changes something

    @property
    def rows(self):
        return sorted(self.by_key.values())

    @property
    def gaps(self):
        return [each.gap for each in self.story if isinstance(each, Load)]

    @property
    def changes(self):
        steps = [each for each in self.story if not isinstance(each, Load)]
        return [(list(step.rows), list(step.deleted)) for step in steps]

    def handle(self, message):
        match message:
            case Described(_, schema):
                self.cursor.has_rows &= schema == self.schema
                self.schema, self.live = schema, False
            case Load(_, rows, time, position):
                self.story.append(message)
                self.by_key, self.cursor.has_rows = {}, True
                self._move(rows, time, position)
            case Steps(_, steps, position):
                self._move([], 0, position)
                for step in steps:
                    self.story += [step] if step.rows or step.deleted or step.truncated else []
                    if step.truncated:
                        self.by_key = {}
                    for key in step.deleted:
                        self.by_key.pop(key, None)
                    self._move(step.rows, step.time, position)
            case Live():
                self.live, self.down = True, None
            case Down(_, reason):
                self.live, self.down = False, reason
            case Retained(_, size):
                self.retained = size

    def crash(self):
        """Forget all but what was committed."""
        self.cursor.position, self.cursor.has_rows = self.cursor.committed, False
        self.by_key, self.story = {}, []

    def _move(self, rows, time, position):
        width = self.schema.key_width
        self.by_key |= {"\t".join(row.split("\t")[:width]): row for row in rows}
        self.time, self.cursor.position = max(self.time, time), position
        self.cursor.time = self.time
        if self.commits:
            self.cursor.committed = position


class Group(dict):
    """Mirrors by name. Clearing `reading` is back-pressure."""

    def __init__(self, sources):
        super().__init__({name: Mirror(name, source) for name, source in sources.items()})
        self.task, self.reading = None, asyncio.Event()
        self.reading.set()

    async def start(self, wait=True):
        for mirror in self.values():
            mirror.live = False
        self.task = asyncio.create_task(self._follow())
        if wait:
            await self.until(lambda: all(mirror.live for mirror in self.values()))

    async def stop(self):
        if self.task and self.task.cancel():
            with suppress(asyncio.CancelledError):
                await self.task

    async def until(self, condition):
        """Raises what `follow` raises."""
        await eventually(lambda: condition() or (self.task.done() and self.task.result()), 20)

    async def failure(self):
        await self.until(lambda: False)

    async def release(self, name):
        gone = self.pop(name).cursor
        await postgres.release(gone, [mirror.cursor for mirror in self.values()], STACK)

    async def _follow(self):
        cursors = [mirror.cursor for mirror in self.values()]
        async with aclosing(postgres.follow(cursors, STACK)) as messages:
            async for message in messages:
                self[message.source].handle(message)
                await self.reading.wait()
