"""/v1/sources/{source}/triggers."""

from functools import partial
from typing import Literal

from aws_lambda_powertools.event_handler import Response

from fireclear.model.fields import Duration, Labels, Model, Name, Url
from fireclear.model.triggers import Spelling, TriggerSpec
from fireclear.service import activity, edits, sources, triggers
from fireclear.service.activity import TestEvent
from fireclear.service.triggers import SavedTrigger, ShownRevision, ShownTrigger
from fireclear.web.rest.parameters import (
    Admin,
    Cursor,
    Limit,
    Page,
    PathName,
    PathSource,
    also_created,
    deleted,
    named,
    new_router,
    paged,
    saved,
    shown,
)

router = new_router()

_ALL = "/sources/<source>/triggers"
_ONE = f"{_ALL}/<name>"


class Replacement(TriggerSpec):
    name: Name | None = None  # type: ignore[assignment]  # the path has it


class Amendment(Model):
    """A field that is left out stays as it is, and null resets one to its default."""

    fire: Spelling | None = None
    clear: Spelling | None = None
    webhook: Url | None = None
    destination: Name | None = None
    fire_after: Duration | None = None
    clear_after: Duration | None = None
    on_existing: Literal["track", "fire"] | None = None
    fire_only: bool | None = None
    labels: Labels | None = None
    enabled: bool | None = None


@router.get(_ALL, summary="List a source's triggers, by name")
def list_triggers(
    source: PathSource, admin: Admin, limit: Limit = 100, cursor: Cursor = None
) -> Page[ShownTrigger]:
    known = sources.find(source)
    return paged(ShownTrigger, partial(triggers.page, known, admin=admin), limit, cursor)


@router.post(_ALL, summary="Create a trigger, and wait until it is armed", status_code=201)
def create_trigger(source: PathSource, body: TriggerSpec) -> SavedTrigger:
    return shown(SavedTrigger, edits.make_one(edits.create(sources.find(source), body)))


@router.get(_ONE, summary="Get a trigger")
def get_trigger(source: PathSource, name: PathName, admin: Admin) -> ShownTrigger:
    return shown(ShownTrigger, triggers.get(sources.find(source), name, admin))


@router.put(_ONE, summary="Create or replace a trigger", responses=also_created(SavedTrigger))
def put_trigger(source: PathSource, name: PathName, body: Replacement) -> Response[SavedTrigger]:
    view = edits.make_one(edits.put(sources.find(source), named(body, name)))
    return saved(shown(SavedTrigger, view), view.is_new)


@router.patch(_ONE, summary="Change some of a trigger's fields")
def patch_trigger(source: PathSource, name: PathName, body: Amendment) -> SavedTrigger:
    edit = edits.update(sources.find(source), name, body.model_dump(exclude_unset=True))
    return shown(SavedTrigger, edits.make_one(edit))


@router.delete(_ONE, summary="Delete a trigger, which clears its alerts", status_code=204)
def delete_trigger(source: PathSource, name: PathName) -> Response[None]:
    edits.make_one(edits.delete(sources.find(source), name))
    return deleted()


@router.get(f"{_ONE}/revisions", summary="List a name's revisions, newest first, even if deleted")
def list_revisions(
    source: PathSource, name: PathName, admin: Admin, limit: Limit = 100, cursor: Cursor = None
) -> Page[ShownRevision]:
    return paged(
        ShownRevision, partial(triggers.revisions, source, name, admin=admin), limit, cursor
    )


@router.post(f"{_ONE}/rotate-secret", summary="Replace the secret that signs a trigger's webhook")
def rotate_trigger_secret(source: PathSource, name: PathName) -> SavedTrigger:
    return shown(SavedTrigger, triggers.rotate(sources.find(source), name))


@router.post(f"{_ONE}/test", summary="Send a FIRE for a made-up row, and wait for the outcome")
def test_trigger(source: PathSource, name: PathName) -> TestEvent:
    known = sources.find(source)
    return activity.test_trigger(triggers.get(known, name, admin=True).trigger, known.schema)
