"""What every unit is given, so that none reads the environment or the time of day itself."""

from dataclasses import dataclass

from fireclear import clock
from fireclear.settings import Settings
from fireclear.store.store import Store


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    store: Store
    now: clock.Clock = clock.now
    config_error: str | None = None  # why a server on one machine did not apply its file

    @classmethod
    def deployed(cls) -> "Runtime":
        """On AWS, with the resources that the environment names."""
        settings = Settings()
        return cls(settings, Store.on_aws(settings))
