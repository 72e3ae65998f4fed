"""The stream task's port: live sockets and the health check."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from fireclear.stream.task import StreamTask
from fireclear.web.live import center, graphql
from fireclear.web.live.client_socket import ClientSocket
from fireclear.web.live.hub import Hub

MAX_MESSAGE_BYTES = 1_000_000
PING_SECONDS = 20.0  # between pings, and to answer one; a load balancer drops a socket idle for 60


def app(task: StreamTask, fallback: ASGIApp | None = None) -> ASGIApp:
    async def health(request: Request) -> JSONResponse:
        if not task.reaches_aws:  # so that a deploy that broke the network is rolled back
            return JSONResponse({"status": "starting"}, 503)
        # A standby is healthy, or ECS would replace it for ever.
        return JSONResponse({"status": "active" if task.active else "standby"})

    hub = Hub(task)
    own = Starlette(
        routes=[
            Route("/health", health),
            WebSocketRoute("/graphql", partial(graphql.serve, hub)),
            WebSocketRoute("/center", partial(center.serve, hub)),
        ]
    )

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        is_own = scope["type"] != "http" or scope["path"] == "/health"
        await (own if is_own or fallback is None else fallback)(scope, receive, send)

    return route


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process that runs the stream task owns its signals


async def serve(app: ASGIApp, sock: socket.socket, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws=ClientSocket,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,  # it would cost each subscriber its own encoding
        ws_ping_interval=PING_SECONDS,
        ws_ping_timeout=PING_SECONDS,
        log_config=None,
        log_level="warning",  # at `info` uvicorn logs each socket's URL, which can hold a token
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    stopped = asyncio.create_task(stop.wait())
    stopped.add_done_callback(lambda _: setattr(server, "should_exit", True))
    try:
        await server.serve([sock])
    finally:
        stopped.cancel()
