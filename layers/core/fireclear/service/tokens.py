"""Who is calling."""

import hashlib
import hmac
import time
from functools import lru_cache
from typing import Literal

from fireclear.backends.aws import clients
from fireclear.errors import Forbidden, Unauthorized
from fireclear.settings import settings

Role = Literal["admin", "read"]

CACHE_SECONDS = 60  # so a replaced token works for at most this long


def bearer(header: str | None) -> str | None:
    """The token in an Authorization header."""
    scheme, _, token = (header or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def role(token: str | None) -> Role:
    if not token:
        raise Unauthorized("send a token in the header `Authorization: Bearer TOKEN`")
    given, period = _digest(token), int(time.monotonic() // CACHE_SECONDS)
    admin = hmac.compare_digest(given, _stored(settings().api_token_secret, period))
    read = hmac.compare_digest(given, _stored(settings().read_token_secret, period))
    if not (admin or read):
        raise Unauthorized("the token is not valid")
    return "admin" if admin else "read"


def require_admin(admin: bool) -> None:
    if not admin:
        raise Forbidden("the read-only token cannot change anything")


@lru_cache(maxsize=4)
def _stored(secret: str, period: int) -> bytes:
    return _digest(
        clients.client("secretsmanager").get_secret_value(SecretId=secret)["SecretString"]
    )


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away a token's."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()
