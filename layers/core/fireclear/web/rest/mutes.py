"""/v1/mutes."""

from aws_lambda_powertools.event_handler import Response

from fireclear.errors import Invalid, NotFound
from fireclear.model.fields import Model
from fireclear.model.mutes import Mute, MuteSpec
from fireclear.service import sources
from fireclear.store import mutes
from fireclear.web.rest.parameters import (
    Cursor,
    Limit,
    Page,
    PathName,
    also_created,
    by_name,
    deleted,
    named,
    new_router,
    paged,
    saved,
)

router = new_router()


class ShownMute(Model):
    name: str
    source: str | None
    trigger: str | None
    labels: dict[str, str]
    until: str
    reason: str


@router.get("/mutes", summary="List the mutes that have not ended")
def list_mutes(limit: Limit = 100, cursor: Cursor = None) -> Page[ShownMute]:
    shown = {mute.name: mute.shown() for mute in mutes.active()}
    return paged(ShownMute, by_name(shown), limit, cursor)


@router.post("/mutes", summary="Create a mute", status_code=201)
def create_mute(body: MuteSpec) -> ShownMute:
    mute = _checked(body)
    mutes.save(mute)
    return ShownMute(**mute.shown())


@router.get("/mutes/<name>", summary="Get a mute")
def get_mute(name: PathName) -> ShownMute:
    return ShownMute(**mutes.get(name).shown())


@router.put("/mutes/<name>", summary="Create or replace a mute", responses=also_created(ShownMute))
def put_mute(name: PathName, body: MuteSpec) -> Response[ShownMute]:
    mute = _checked(named(body, name))
    return saved(ShownMute(**mute.shown()), mutes.save(mute, replace=True))


@router.delete("/mutes/<name>", summary="End a mute now", status_code=204)
def delete_mute(name: PathName) -> Response[None]:
    mutes.delete(name)
    return deleted()


def _checked(spec: MuteSpec) -> Mute:
    """A misspelt source would mute nothing, and someone would be paged."""
    try:
        if spec.source:
            sources.find(spec.source)
    except NotFound as error:
        raise Invalid(f"source: {error}") from None
    return Mute.new(spec)
