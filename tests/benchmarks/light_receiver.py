"""A receiver that accepts everything, on one thread, so that it is not what a storm measures."""

import asyncio
import json
import re
import threading
import time
from typing import NamedTuple

import uvloop

from tests.support.waiting import until

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Request(NamedTuple):
    body: bytes
    at: float  # time.time()

    @property
    def json(self):
        return json.loads(self.body)


class LightReceiver:
    def __init__(self):
        self.accepted, self._loop = [], uvloop.new_event_loop()
        listen = self._loop.create_server(
            lambda: _Connection(self.accepted), "127.0.0.1", 0, backlog=4_096
        )
        self._server = self._loop.run_until_complete(listen)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/hook"

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)

    @property
    def events(self):
        """The bodies in the order of their first arrival, without repeats."""
        return [json.loads(body) for body in dict.fromkeys(each.body for each in self.accepted[:])]

    def wait_for(self, count, seconds):
        accepted = self.accepted
        until(
            lambda: len(accepted) >= count and len({r.body for r in accepted[:]}) >= count, seconds
        )


class _Connection(asyncio.Protocol):
    def __init__(self, accepted):
        self._accepted, self._data = accepted, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        """No sender starts a request before the last is answered."""
        self._data += data
        head, ended, body = self._data.partition(b"\r\n\r\n")
        if ended and len(body) >= int(_LENGTH.search(head)[1]):
            self._accepted.append(Request(body, time.time()))
            self._data = b""
            self._transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
