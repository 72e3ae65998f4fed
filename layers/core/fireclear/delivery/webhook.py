"""One signed attempt at a webhook. A receiver's failure is a value, and it names no secret."""

import base64
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache

import httpcore
import httpx
from standardwebhooks import Webhook

from fireclear import clock
from fireclear.clock import Micros
from fireclear.delivery.transport import Transport
from fireclear.errors import Invalid
from fireclear.model.destinations import Destination
from fireclear.settings import Settings
from fireclear.store.history import Attempt

_transport = lru_cache(Transport)
_parsed = lru_cache(maxsize=256)(httpx.URL)


def post(
    settings: Settings,
    destination: Destination,
    event_id: str,
    body: bytes,
    transport: Transport | None = None,
) -> tuple[Attempt, Micros]:
    """The attempt, and how long the receiver asked to be left alone."""
    start, seconds = clock.now(), settings.webhook_seconds
    transport = transport or _transport(settings.allowed_ranges)
    status, error, retry_after = None, None, 0
    try:
        status, headers = transport.send(_request(destination, event_id, body, start), seconds)
        if not 200 <= status < 300:
            redirect = ", and redirects are not followed" if 300 <= status < 400 else ""
            error = f"the receiver answered {status}{redirect}"
            retry_after = _retry_after(headers.get("retry-after", ""))
    except Invalid as refusal:
        error = f"not sent: {refusal}"
    except (httpx.InvalidURL, UnicodeError):
        error = "not sent: the URL is not valid"
    except httpcore.TimeoutException:
        error = f"no answer within {seconds:g} s"
    except httpcore.ConnectError as failure:
        error = f"could not connect: {failure}"[:300]
    except (httpcore.NetworkError, httpcore.ProtocolError):  # their text can quote the request
        error = "the connection ended without a valid HTTP reply"
    return Attempt(start, clock.now() - start, status, error), retry_after


def _request(destination: Destination, event_id: str, body: bytes, now: Micros) -> httpx.Request:
    url, moment = _parsed(destination.endpoint), clock.to_datetime(now - now % clock.SECOND)
    signatures = [
        Webhook(secret).sign(event_id, moment, body.decode())
        for secret in destination.signing_secrets(now)
    ]
    headers = {"user-agent": "fireclear"}
    if url.userinfo:
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        headers["authorization"] = f"Basic {login}"
    headers |= {name.lower(): value for name, value in destination.headers.items()}
    headers |= {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(now // clock.SECOND),
        "webhook-signature": " ".join(signatures),
    }
    return httpx.Request("POST", url, headers=headers, content=body)


def _retry_after(text: str) -> Micros:
    """Either whole seconds or an HTTP date."""
    with suppress(ValueError):
        return max(int(text), 0) * clock.SECOND
    with suppress(ValueError, OverflowError):
        return max(clock.from_datetime(parsedate_to_datetime(text)) - clock.now(), 0)
    return 0
