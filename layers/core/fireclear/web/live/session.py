"""One client's socket, in either protocol: its messages, its subscriptions and its limits."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.websockets import WebSocket

from fireclear.errors import FireclearError, Invalid
from fireclear.service import tokens
from fireclear.store.tokens import Role
from fireclear.web.live.client_socket import ClientSocket, Id, frame
from fireclear.web.live.hub import Hub
from fireclear.web.live.subscription import Subscription

log = logging.getLogger(__name__)

MAX_SUBSCRIPTIONS = 100
TOKEN_SECONDS = 5.0  # how long a client has to give its token

# A client that reads may fall far behind in a burst. One that has stopped is not waited for.
MAX_BACKLOG_BYTES = 128_000_000
STALLED_BACKLOG_BYTES, STALLED_SECONDS = 8_000_000, 2.0

TextId = Annotated[str, msgspec.Meta(max_length=200)]  # it is repeated in every message
T = TypeVar("T")


def decoded(decoder: msgspec.json.Decoder[T], text: str | bytes) -> T:
    try:
        return decoder.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(str(error)[:300]) from None
    except RecursionError:
        raise Invalid("the message is nested too deeply") from None


class Session:
    def __init__(self, hub: Hub, socket: WebSocket) -> None:
        self.hub, self._socket = hub, socket
        self.connection = ClientSocket.of(socket.scope)
        self.running: dict[Id, tuple[Subscription, asyncio.Task[None]]] = {}
        self.trusted = False

    @asynccontextmanager
    async def accepted(self, subprotocol: str | None = None) -> AsyncIterator[None]:
        await self._socket.accept(subprotocol)
        self.hub.connections.add(self.connection)
        self.hub.admit(self.connection)
        timer = asyncio.get_running_loop().call_later(TOKEN_SECONDS, self._require_token)
        try:
            yield
        except Exception:
            log.exception("A live socket failed")
            self.connection.close(1011, "internal error")
        finally:
            timer.cancel()
            self.hub.connections.remove(self.connection)
            for id in list(self.running):
                self.stop(id)

    async def messages(self) -> AsyncIterator[str | bytes]:
        while True:
            await self.connection.writable.wait()  # or replies would pile up
            message = await self._socket.receive()
            if message["type"] != "websocket.receive" or not self.connection.is_open:
                return
            yield message.get("text") or message.get("bytes") or ""

    async def role(self, token: str | None) -> Role:
        return await asyncio.to_thread(tokens.role, self.hub.runtime.store, token)

    def send(self, id: Id = None, **message: Any) -> None:
        self.connection.write(frame(message, id))

    def start(
        self,
        id: Id,
        run: Callable[[Subscription], Awaitable[None]],
        refuse: Callable[[Id, FireclearError], None],
    ) -> None:
        """Run a subscription until it is stopped. What ends it otherwise goes to `refuse`."""
        if len(self.running) >= MAX_SUBSCRIPTIONS:
            refuse(id, Invalid(f"a socket takes at most {MAX_SUBSCRIPTIONS} subscriptions"))
            return
        subscription = Subscription(self.hub, self.connection, id, self._check_backlog)

        async def until_it_fails() -> None:
            try:
                await run(subscription)
            except FireclearError as error:
                refuse(id, error)
            except Exception:
                log.exception("A subscription failed")
                self.connection.close(1011, "internal error")
            del self.running[id]

        self.running[id] = subscription, asyncio.create_task(until_it_fails())

    def stop(self, id: Id) -> None:
        if running := self.running.pop(id, None):
            subscription, task = running
            subscription.stopped = True
            task.cancel()

    def _require_token(self) -> None:
        if not self.trusted:
            self.connection.close(4408, "Connection initialisation timeout: no token was given")

    def _check_backlog(self) -> None:
        backlog = sum(subscription.backlog for subscription, _ in self.running.values())
        if backlog > MAX_BACKLOG_BYTES:
            self.connection.close(1008, f"too slow: {backlog // 10**6} MB of changes are waiting")
        elif backlog > STALLED_BACKLOG_BYTES and self.connection.stalled_for > STALLED_SECONDS:
            self.connection.close(1008, "too slow: the client has stopped reading")
