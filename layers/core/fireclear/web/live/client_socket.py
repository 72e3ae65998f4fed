"""One WebSocket, written to in whole runs of ready-made frames.

An ASGI `send` costs a coroutine call and a system call for each message. So uvicorn keeps the
handshake, reading and pings, and the application writes to the transport itself.
"""

import time
from functools import lru_cache
from typing import Any, cast

import msgspec
from starlette.types import Scope
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State

Id = str | int | None  # a subscription's, as its client chose it

LINGER_SECONDS = 60.0  # how long a closed client has to read up to the reason

_BUFFER_BYTES = 256_000
_EXTENSION = "fireclear.connection"
_REASON_BYTES = 123  # RFC 6455, 5.5


@lru_cache(maxsize=4096)
def header(length: int) -> bytes:
    """What precedes a text message of this length. A server's frames are not masked."""
    return Frame(Opcode.TEXT, bytes(length)).serialize(mask=False)[:-length]


def frame(message: dict[str, Any], id: Id) -> bytes:
    if id is not None:
        message = message | {"id": id}
    return Frame(Opcode.TEXT, msgspec.json.encode(message)).serialize(mask=False)


class ClientSocket(WebSocketsSansIOProtocol):
    _full_since: float | None = None
    _made_room = False  # since the last ping
    _pong = b""

    @staticmethod
    def of(scope: Scope) -> "ClientSocket":
        return cast(ClientSocket, scope["extensions"][_EXTENSION])

    @property
    def is_open(self) -> bool:
        return self.conn.state is State.OPEN and not self.transport.is_closing()

    @property
    def stalled_for(self) -> float:
        """Seconds since the client last made room for more."""
        return 0 if self._full_since is None else time.monotonic() - self._full_since

    def write(self, frames: bytes) -> None:
        if self.is_open:
            self.transport.write(frames)

    def close(self, code: int, reason: str) -> None:
        """Unlike ASGI's close, this does not wait for a client that has stopped reading."""
        if self.is_open:
            self.conn.send_close(code, reason.encode()[:_REASON_BYTES].decode(errors="ignore"))
            self.transport.write(b"".join(self.conn.data_to_send()))
            self.close_sent = True
            self.transport.resume_reading()
        self._release()

    def _release(self) -> None:
        """Wake the application so that it frees what it holds, and bound the socket's life."""
        self.queue.put_nowait({"type": "websocket.disconnect", "code": 1006})
        self.writable.set()
        if self.close_timer is None and not self.disconnected:
            self.close_timer = self.loop.call_later(LINGER_SECONDS, self.transport.abort)

    # What follows overrides uvicorn.

    async def run_asgi(self) -> None:
        self.scope["extensions"][_EXTENSION] = cast(Any, self)
        self.transport.set_write_buffer_limits(_BUFFER_BYTES)
        await super().run_asgi()
        self._release()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.transport.is_closing():  # which waits for ever if the client does not read
            self._release()

    def eof_received(self) -> None:
        self._release()

    def send_keepalive_ping(self) -> None:
        self._made_room = False
        super().send_keepalive_ping()

    def keepalive_timeout(self) -> None:
        if self._made_room:  # it is alive, and still reading what lies before the ping
            self._made_room = False
            self.pong_timer = self.loop.call_later(self.ping_timeout or 0, self.keepalive_timeout)
        elif self.stalled_for:
            self.close(1008, "too slow: the client has stopped reading")
        else:
            super().keepalive_timeout()
            self._release()

    def handle_ping(self) -> None:
        # Only the latest ping needs its pong, so a client that never reads piles none up.
        self._pong = b"".join(self.conn.data_to_send())
        if not self.stalled_for:
            self._send_pong()

    def pause_writing(self) -> None:
        self._full_since = time.monotonic()
        if self.is_open:
            super().pause_writing()

    def resume_writing(self) -> None:
        self._full_since, self._made_room = None, True
        super().resume_writing()
        self.loop.call_soon(self._send_pong)

    def _send_pong(self) -> None:
        pong, self._pong = self._pong, b""
        self.write(pong)
