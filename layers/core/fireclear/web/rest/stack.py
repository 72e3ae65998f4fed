"""/v1/info and /v1/apply."""

import math

from pydantic import Field

from fireclear import __version__
from fireclear.config.model import Config
from fireclear.model.fields import Model
from fireclear.service.apply import Difference, Ref, apply
from fireclear.store.tokens import Role
from fireclear.web.rest.parameters import Admin, Routes, TheRuntime

router = Routes()


class Info(Model):
    role: Role
    live_url: str | None = Field(description="Where the WebSockets are, if the stack has them.")
    version: str
    config_error: str | None = Field(description="Why the file was not applied at the start.")


class Changes(Config):
    delete: list[Ref] = Field(default=[], description="Deleted, if they exist.")


@router.get("/info", summary="Who the caller is, and where the WebSockets are")
def get_info(runtime: TheRuntime, admin: Admin) -> Info:
    live_url = runtime.settings.live_url or None
    error = runtime.config_error if admin else runtime.config_error and "an admin can see why"
    role: Role = "admin" if admin else "read"
    return Info(role=role, live_url=live_url, version=__version__, config_error=error)


@router.post("/apply", summary="Check a whole configuration, then change what differs")
def apply_changes(
    runtime: TheRuntime,
    body: Changes,
    dry_run: bool = False,
    prune: bool = False,
    wait: bool = True,
) -> Difference:
    return apply(runtime, body, dry_run, prune, math.inf if wait else 0, delete=body.delete)
