"""Who is calling."""

import hashlib
import hmac

from fireclear.errors import Forbidden, Unauthorized
from fireclear.store.store import Store
from fireclear.store.tokens import Role


def bearer(header: str | None) -> str | None:
    """The token in an Authorization header."""
    scheme, _, token = (header or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def role(store: Store, token: str | None) -> Role:
    if not token:
        raise Unauthorized("send a token in the header `Authorization: Bearer TOKEN`")
    given = _digest(token)
    admin = hmac.compare_digest(given, _digest(store.tokens.get("admin")))
    read = hmac.compare_digest(given, _digest(store.tokens.get("read")))
    if not (admin or read):
        raise Unauthorized("the token is not valid")
    return "admin" if admin else "read"


def require_admin(admin: bool) -> None:
    if not admin:
        raise Forbidden("the read-only token cannot change anything")


def _digest(token: str) -> bytes:
    """Digests all have one length, so comparing them does not reveal the token's."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()
