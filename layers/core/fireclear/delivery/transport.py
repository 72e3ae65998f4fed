"""Sends one POST through the address guard, within a deadline. No proxy, redirect or cookie."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from fireclear.delivery import guard

_MAX_REPLY_BYTES = 64_000  # past this, closing the connection is cheaper than reading on
_IDLE_SECONDS = 30

# getaddrinfo has no timeout, so it must not take the threads that the store's calls need.
_lookups = ThreadPoolExecutor(32, thread_name_prefix="resolve")


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes  # as much of it as came in time


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


@cache
def _trusted() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Transport:
    """For one event loop. A connection is reused only for its scheme, host and port."""

    def __init__(
        self,
        allowed_ranges: str,
        resolve: Callable[[str], list[str]] = resolve,
        new_socket: Callable[[socket.AddressFamily], socket.socket] = socket.socket,
        trusted: Callable[[], ssl.SSLContext] = _trusted,
    ) -> None:
        self._ranges, self._resolve = allowed_ranges, resolve
        self._new_socket, self._trusted = new_socket, trusted
        self._sessions: dict[str, aiohttp.ClientSession] = {}  # by scheme, which the guard needs

    async def post(
        self, url: URL, headers: Mapping[str, str], body: bytes, seconds: float
    ) -> Response:
        """Raises Invalid if the guard refuses the address, TimeoutError, or a ClientError."""
        session = self._sessions.get(url.scheme) or self._session(url.scheme)
        reply, content = None, b""
        await asyncio.sleep(0)  # to notice kept connections that closed while the loop was busy
        try:
            async with asyncio.timeout(seconds):
                reply = await session.post(url, headers=headers, data=body, allow_redirects=False)
                while not reply.content.at_eof() and len(content) < _MAX_REPLY_BYTES:
                    content += await reply.content.read(_MAX_REPLY_BYTES - len(content))
        except (TimeoutError, aiohttp.ClientError):
            if reply is None:  # otherwise the status is the answer, whatever became of the body
                raise
        finally:
            if reply is not None:
                reply.release()
        return Response(reply.status, reply.headers, content)

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    def _session(self, scheme: str) -> aiohttp.ClientSession:
        check = partial(guard.check_address, scheme=scheme, ranges=self._ranges)

        def checked_socket(found: Any) -> socket.socket:
            # An address that is written in the URL does not pass through the resolver.
            family, *_, (address, *_) = found
            check(address)
            return self._new_socket(family)

        connector = aiohttp.TCPConnector(
            resolver=_CheckingResolver(self._resolve, check),
            ttl_dns_cache=1,  # so that connections which open together share one lookup
            socket_factory=checked_socket,
            ssl=self._trusted() if scheme == "https" else True,
            limit=0,  # the loop bounds what is in flight
            keepalive_timeout=_IDLE_SECONDS,
        )
        self._sessions[scheme] = aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept", "Accept-Encoding"],
            auto_decompress=False,
            max_field_size=_MAX_REPLY_BYTES,
        )
        return self._sessions[scheme]


class _CheckingResolver(AbstractResolver):
    """Every address of a host must pass. One of those is dialled, and TLS still sees the name."""

    def __init__(self, resolve: Callable[[str], list[str]], check: Callable[[str], None]) -> None:
        self._resolve, self._check = resolve, check

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        addresses = await asyncio.get_running_loop().run_in_executor(_lookups, self._resolve, host)
        for address in addresses:
            self._check(address)
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        """It holds nothing."""
