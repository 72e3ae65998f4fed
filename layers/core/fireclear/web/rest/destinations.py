"""/v1/destinations."""

from functools import partial

from aws_lambda_powertools.event_handler import Response

from fireclear.model.destinations import DestinationSpec
from fireclear.model.fields import Name
from fireclear.service import activity, destinations
from fireclear.service.activity import TestEvent
from fireclear.service.destinations import SavedDestination, ShownDestination
from fireclear.web.rest.parameters import (
    Admin,
    Cursor,
    Limit,
    Page,
    PathName,
    also_created,
    deleted,
    named,
    new_router,
    paged,
    saved,
)

router = new_router()

_ONE = "/destinations/<name>"


class NewDestination(DestinationSpec):
    name: Name


@router.get("/destinations", summary="List destinations, by name")
def list_destinations(
    admin: Admin, limit: Limit = 100, cursor: Cursor = None
) -> Page[ShownDestination]:
    return paged(ShownDestination, partial(destinations.page, admin=admin), limit, cursor)


@router.post("/destinations", summary="Create a destination", status_code=201)
def create_destination(body: NewDestination) -> SavedDestination:
    return destinations.save(body, replace=False)[0]


@router.get(_ONE, summary="Get a destination")
def get_destination(name: PathName, admin: Admin) -> ShownDestination:
    return ShownDestination(**destinations.find(name).shown(admin))


@router.put(
    _ONE, summary="Create or replace a destination", responses=also_created(SavedDestination)
)
def put_destination(name: PathName, body: DestinationSpec) -> Response[SavedDestination]:
    return saved(*destinations.save(named(body, name), replace=True))


@router.delete(_ONE, summary="Delete a destination that no trigger uses", status_code=204)
def delete_destination(name: PathName) -> Response[None]:
    destinations.delete(name)
    return deleted()


@router.post(f"{_ONE}/rotate-secret", summary="Replace a destination's signing secret")
def rotate_destination_secret(name: PathName) -> SavedDestination:
    destination = destinations.find(name)
    return SavedDestination(**destination.shown(True), secret=destinations.rotate(destination.id))


@router.post(f"{_ONE}/test", summary="Send a FIRE for a made-up row, and wait for the outcome")
def test_destination(name: PathName) -> TestEvent:
    return activity.test_destination(destinations.find(name))
