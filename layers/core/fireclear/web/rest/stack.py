"""/v1/info and /v1/apply."""

import math

from pydantic import Field

from fireclear import __version__
from fireclear.config.model import Config
from fireclear.model.fields import Model
from fireclear.service.apply import Difference, Ref, apply
from fireclear.service.tokens import Role
from fireclear.settings import settings
from fireclear.web.rest.parameters import Admin, new_router

router = new_router()


class Info(Model):
    role: Role
    live_url: str | None = Field(description="Where the WebSockets are, if the stack has them.")
    version: str


class Changes(Config):
    delete: list[Ref] = Field(default=[], description="Deleted, if they exist.")


@router.get("/info", summary="Who the caller is, and where the WebSockets are")
def get_info(admin: Admin) -> Info:
    live_url = settings().live_url or None
    return Info(role="admin" if admin else "read", live_url=live_url, version=__version__)


@router.post("/apply", summary="Check a whole configuration, then change what differs")
def apply_changes(
    body: Changes, dry_run: bool = False, prune: bool = False, wait: bool = True
) -> Difference:
    return apply(body, dry_run, prune, math.inf if wait else 0, delete=body.delete)
