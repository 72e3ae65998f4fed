"""Where the server listens, and the names that it answers to."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from fireclear.errors import FireclearError, Invalid
from fireclear.local.gateway import refusal

_DEFAULT_PORTS = {"http": 80, "https": 443}


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise FireclearError(
            f"cannot listen on port {port} of {host}: {why}; try another --port or --host"
        ) from None


def own_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return _url("http", "127.0.0.1" if ip_address(host).is_unspecified else host, port)


def public_url(text: str) -> str:
    """As a browser writes it in `Origin`."""
    with suppress(ValueError):
        url = urlsplit(text)
        extra = url.path.strip("/") or url.query or url.fragment or "@" in url.netloc
        host = (url.hostname or "").encode("idna").decode()
        if url.scheme in _DEFAULT_PORTS and host and not extra and not set(host) & set(" ;,'\"*"):
            return _url(url.scheme, host, url.port)
    raise Invalid("--public-url takes a scheme and a host with no path, as in https://example.com")


def own_pages_only(app: ASGIApp, public: str | None) -> ASGIApp:
    """Any web page can make a browser call us, by its own name or with its own origin."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope["headers"])
        address, port = scope["server"]  # the one that this client connected to
        names = "127.0.0.1", "localhost", address.removeprefix("::ffff:")
        origins = [_url("http", name, port) for name in names] + ([public] if public else [])
        hosts = (host for origin in origins for host in _hosts(origin))
        if headers.get("host", "").lower() in hosts and headers.get("origin") in (None, *origins):
            return await app(scope, receive, send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        detail = f"this server answers only to {public or origins[0]} and its own pages"
        detail += "" if public else "; `fireclear serve --public-url` gives it another name"
        return await refusal(403, detail)(scope, receive, send)

    return guarded


def _url(scheme: str, host: str, port: int | None) -> str:
    suffix = "" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}"
    return f"{scheme}://[{host}]{suffix}" if ":" in host else f"{scheme}://{host}{suffix}"


def _hosts(origin: str) -> Iterator[str]:
    """How a `Host` header may spell it."""
    url = urlsplit(origin)
    yield url.netloc
    # nginx's $host leaves a port out, and some clients write the default one.
    yield (
        url.netloc.rpartition(":")[0] if url.port else f"{url.netloc}:{_DEFAULT_PORTS[url.scheme]}"
    )
