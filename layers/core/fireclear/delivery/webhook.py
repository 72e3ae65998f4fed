"""One signed attempt at a webhook. A receiver's failure is a value, and it names no secret."""

import base64
import os
import ssl
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import NamedTuple

import aiohttp
import httpx
from standardwebhooks import Webhook
from yarl import URL

from fireclear import clock
from fireclear.clock import Clock, Micros
from fireclear.delivery import formats
from fireclear.delivery.flow import Result
from fireclear.delivery.transport import Response, Transport
from fireclear.errors import Invalid
from fireclear.model import events
from fireclear.model.destinations import Destination
from fireclear.store.history import Attempt, EventKey

_signer = lru_cache(maxsize=256)(Webhook)


class Sender(NamedTuple):
    transport: Transport
    seconds: float  # for one attempt, start to finish
    now: Clock

    async def post(self, destination: Destination, event: EventKey, body: bytes) -> Result:
        start, timed_out = self.now(), False
        try:
            url, headers = _request(destination, events.event_id(*event), body, start)
            response = await self.transport.post(url, headers, body, self.seconds)
        except TimeoutError:
            error, timed_out = f"no answer within {self.seconds:g} s", True
        except Invalid as refusal:
            error = f"not sent: {refusal}"
        except aiohttp.ClientConnectorError as failure:
            error = f"could not connect: {_why(failure)}"[:300]
        except (httpx.InvalidURL, ValueError):
            error = "not sent: the URL is not valid"
        except (aiohttp.ClientError, OSError):  # their text can quote the request
            error = "the connection ended without a valid HTTP reply"
        else:
            return _answered(destination, event[0], response, start, self.now())
        return Result(event[0], Attempt(start, self.now() - start, None, error), 0, timed_out)


def _answered(
    destination: Destination, alert_id: str, response: Response, start: Micros, end: Micros
) -> Result:
    status = response.status
    if 200 <= status < 300:
        return Result(alert_id, Attempt(start, end - start, status, None))
    error = f"the receiver answered {status}"
    if 300 <= status < 400:
        error += ", and redirects are not followed"
    elif 400 <= status < 500 and (code := formats.error_code(destination, response.body)):
        error += f" ({code})"
    return Result(
        alert_id,
        Attempt(start, end - start, status, error),
        retry_after=_retry_after(response.headers.get("retry-after", ""), end),
        permanent=formats.is_permanent(destination, status),
    )


def _request(
    destination: Destination, event_id: str, body: bytes, now: Micros
) -> tuple[URL, dict[str, str]]:
    url, login = _parsed(destination.endpoint)
    moment, text = clock.to_datetime(now - now % clock.SECOND), body.decode()
    secrets = destination.signing_secrets(now)
    headers = {"user-agent": "fireclear"}
    if login:
        headers["authorization"] = login
    for name, value in destination.headers.items():
        headers[name.lower()] = value
    return url, headers | {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(now // clock.SECOND),
        "webhook-signature": " ".join([_signer(s).sign(event_id, moment, text) for s in secrets]),
    }


@lru_cache(maxsize=256)
def _parsed(endpoint: str) -> tuple[URL, str | None]:
    """The URL as the guard read it when it was saved, and apart from it its login."""
    url = httpx.URL(endpoint)
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    bare = URL(str(url.copy_with(userinfo=b"", fragment=None)), encoded=True)
    return bare, f"Basic {login}" if url.userinfo else None


def _why(failure: aiohttp.ClientConnectorError) -> str:
    if isinstance(failure, aiohttp.ClientConnectorDNSError):
        return "the host's name did not resolve"
    cause = failure.__cause__
    if isinstance(cause, OSError) and not isinstance(cause, ssl.SSLError) and cause.errno:
        return os.strerror(cause.errno)
    return str(cause)


def _retry_after(text: str, now: Micros) -> Micros:
    """Either whole seconds or an HTTP date."""
    with suppress(ValueError):
        return max(int(text), 0) * clock.SECOND
    with suppress(ValueError, OverflowError):
        return max(clock.from_datetime(parsedate_to_datetime(text)) - now, 0)
    return 0
