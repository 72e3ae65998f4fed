"""Sends an httpx request through the address guard, within a deadline.

It drives httpcore, the engine of httpx, directly. That lets the guard pick the address that is
dialled, and halves the CPU that a webhook takes. There is no proxy, redirect or cookie to turn off.
"""

import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import httpcore
import httpx

from fireclear.delivery import guard

_MAX_REPLY_BYTES = 64_000  # past this, closing the connection is cheaper than reading on
_MAX_IDLE = 256
_IDLE_SECONDS = 30

_deadline: ContextVar[float] = ContextVar("deadline")
_lookups = ThreadPoolExecutor(32, thread_name_prefix="resolve")  # getaddrinfo has no timeout


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


@cache
def _trusted() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Transport:
    """Safe to share between threads. A connection is reused only for its scheme, host and port."""

    def __init__(
        self,
        ranges: str,
        resolve: Callable[[str], list[str]] = resolve,
        network: httpcore.NetworkBackend | None = None,
        trusted: Callable[[], ssl.SSLContext] = _trusted,
    ) -> None:
        self._ranges, self._resolve, self._trusted = ranges, resolve, trusted
        self._network = network or httpcore.SyncBackend()
        self._idle: deque[httpcore.HTTPConnection] = deque()
        self._lock = threading.Lock()

    def send(self, request: httpx.Request, seconds: float) -> tuple[int, httpx.Headers]:
        """The reply's status and headers. Raises Invalid if the guard refuses the address."""
        _deadline.set(time.monotonic() + seconds)
        given = request.url
        url = httpcore.URL(
            scheme=given.raw_scheme, host=given.raw_host, port=given.port, target=given.raw_path
        )
        connection = self._connection(url.origin)
        reply = connection.handle_request(
            httpcore.Request("POST", url, headers=request.headers.raw, content=request.content)
        )
        size = 0
        # The status is the answer. The body is read only so that the connection can be used again.
        with suppress(httpcore.TimeoutException, httpcore.NetworkError, httpcore.ProtocolError):
            for chunk in reply.iter_stream():
                if (size := size + len(chunk)) > _MAX_REPLY_BYTES:
                    break
        reply.close()
        self._keep(connection)
        return reply.status, httpx.Headers(reply.headers)

    def _connection(self, origin: httpcore.Origin) -> httpcore.HTTPConnection:
        with self._lock:
            while kept := next((c for c in self._idle if c.can_handle_request(origin)), None):
                self._idle.remove(kept)
                if not kept.has_expired():
                    return kept
                kept.close()
        scheme = origin.scheme.decode()
        return httpcore.HTTPConnection(
            origin,
            ssl_context=self._trusted() if scheme == "https" else None,
            keepalive_expiry=_IDLE_SECONDS,
            network_backend=_Guarded(scheme, self._ranges, self._resolve, self._network),
        )

    def _keep(self, connection: httpcore.HTTPConnection) -> None:
        if connection.is_available():
            with self._lock:
                self._idle.appendleft(connection)
                if len(self._idle) > _MAX_IDLE:
                    self._idle.pop().close()


class _Guarded(httpcore.NetworkBackend):
    """Resolves once, checks every address, and dials a checked one. TLS still sees the name."""

    def __init__(
        self,
        scheme: str,
        ranges: str,
        resolve: Callable[[str], list[str]],
        network: httpcore.NetworkBackend,
    ) -> None:
        self._scheme, self._ranges = scheme, ranges
        self._resolve, self._network = resolve, network

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        lookup = _lookups.submit(self._resolve, host)
        try:
            addresses = lookup.result(_left())
        except (OSError, UnicodeError):
            lookup.cancel()
            raise httpcore.ConnectError("the host's name did not resolve") from None
        for address in addresses:
            guard.check_address(address, self._scheme, self._ranges)
        for address in addresses[:-1]:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return _Timed(self._network.connect_tcp(address, port, _left() / 3))
        return _Timed(self._network.connect_tcp(addresses[-1], port, _left()))


class _Timed(httpcore.NetworkStream):
    """httpcore's own timeouts are for each read, so a trickling reply would never meet them."""

    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), 4096):
            self._stream.write(buffer[start : start + 4096], _left())

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        return _Timed(self._stream.start_tls(ssl_context, server_hostname, _left()))

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _left() -> float:
    if (seconds := _deadline.get() - time.monotonic()) <= 0:
        raise httpcore.TimeoutException
    return seconds
