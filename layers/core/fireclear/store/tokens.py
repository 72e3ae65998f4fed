"""The stack's two tokens."""

from functools import lru_cache
from secrets import token_hex
from typing import Literal

from fireclear.backends.backend import Secrets
from fireclear.clock import SECOND, Clock
from fireclear.errors import SecretMissing
from fireclear.settings import Settings

Role = Literal["admin", "read"]

_CACHED_FOR = 60 * SECOND  # so a replaced token works for at most this long


class Tokens:
    def __init__(self, secrets: Secrets, settings: Settings, now: Clock) -> None:
        self._secrets, self._now = secrets, now
        self._names = {
            "admin": settings.api_token_secret or f"{settings.stack}/api-token",
            "read": settings.read_token_secret or f"{settings.stack}/read-token",
        }
        self._cached = lru_cache(4)(lambda role, period: secrets.get(self._names[role]))

    def get(self, role: Role) -> str:
        return self._cached(role, self._now() // _CACHED_FOR)

    def ensure(self, role: Role, given: str | None = None) -> str:
        """Store the given token. With none given, keep the stored one or make one."""
        if not given:
            try:
                return self.get(role)
            except SecretMissing:
                given = token_hex(20)
        self._secrets.put(self._names[role], given)
        self._cached.cache_clear()
        return given
