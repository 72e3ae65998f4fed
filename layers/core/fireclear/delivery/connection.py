"""One HTTP/1.1 connection to a receiver, with one request at a time. llhttp reads the replies.

A general client, such as aiohttp, takes four times the processor for each webhook.
"""

import asyncio
from typing import NamedTuple, cast

import httptools

_MAX_REPLY_BYTES = 64_000  # past this, closing the connection is cheaper than reading on


class Response(NamedTuple):
    status: int
    retry_after: str
    body: bytes  # as much of it as came


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        # Some receivers end their lines with a bare LF, or put odd bytes in a header.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True
        )
        self._ended: asyncio.Future[None] | None = None
        self._status, self._retry_after, self._body, self._size = 0, b"", b"", 0
        self._is_reusable = False

    @property
    def is_idle(self) -> bool:
        """Whether it can take another request."""
        return self._is_reusable and not self._transport.is_closing()

    @property
    def response(self) -> Response | None:
        """Once its headers have come, the status is the answer, whatever becomes of the body."""
        if not self._status:
            return None
        return Response(self._status, self._retry_after.decode("latin-1").strip(), self._body)

    def send(self, request: bytes) -> "asyncio.Future[None]":
        """The future is done when no more of the reply is to be read."""
        self._status, self._retry_after, self._body, self._size = 0, b"", b"", 0
        self._is_reusable = False
        self._ended = asyncio.get_running_loop().create_future()
        if self._transport.is_closing():
            self._end()
        else:
            self._transport.write(request)
        return self._ended

    def close(self) -> None:
        self._is_reusable = False
        self._transport.abort()

    def _end(self) -> None:
        if self._ended and not self._ended.done():
            self._ended.set_result(None)

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close()
        if self._size > _MAX_REPLY_BYTES:
            self.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._end()

    # What the parser calls. An exception in one of these makes it stop with an error.

    def on_message_begin(self) -> None:
        if self._status or not self._ended:
            raise ValueError("a reply to no request must not be taken for the next one's")

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # the real reply follows a 1xx
            self._status = status

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        if self._status:
            all_sent = not self._transport.get_write_buffer_size()
            self._is_reusable = all_sent and self._parser.should_keep_alive()
            self._end()
