"""Creating, changing and deleting triggers: the operations behind REST, GraphQL and apply."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic import ValidationError

from fireclear import clock
from fireclear.errors import Busy, Conflict, FireclearError, Invalid, NotFound
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.model.fields import differing
from fireclear.model.triggers import MAX_TRIGGERS, Trigger, TriggerSpec
from fireclear.service import destinations as named
from fireclear.service import sources, waiting
from fireclear.service.faults import Faults
from fireclear.service.sources import SourceDetails
from fireclear.service.triggers import TriggerDetails, TriggerProgress, faults, missing
from fireclear.store import destinations, status, table, triggers
from fireclear.store.table import Action

RACE_SECONDS = 15.0
FIELDS = list(TriggerSpec.model_fields)


class Edit(NamedTuple):
    """`decide` says what a trigger is to become, None if deleted. A race asks it again."""

    source: str
    name: str
    decide: Callable[[Trigger | None], TriggerSpec | None]


class Edited(NamedTuple):
    old: Trigger | None
    new: Trigger | None  # the same as `old` if there was nothing to change
    secret: str | None = None


def create(source: SourceDetails, spec: TriggerSpec) -> Edit:
    def decide(old: Trigger | None) -> TriggerSpec:
        if old:
            raise Conflict(f"the source '{source.name}' already has a trigger named '{spec.name}'")
        return spec

    _check(source, spec)
    return Edit(source.name, spec.name, decide)


def put(source: SourceDetails, spec: TriggerSpec) -> Edit:
    _check(source, spec)
    return to(source.name, spec.name, spec)


def update(source: SourceDetails, name: str, fields: Mapping[str, Any]) -> Edit:
    """Change only these fields. None resets one to its default."""

    def decide(old: Trigger | None) -> TriggerSpec:
        if not old:
            raise missing(source.name, name)
        kept = old.model_dump(include=set(FIELDS))
        if fields.get("webhook") or fields.get("destination"):
            kept |= {"webhook": None, "destination": None}
        spec = specify(kept | dict(fields))
        if spec.enabled or {"fire", "clear"} & fields.keys():  # one in error can be disabled
            _check(source, spec)
        return spec

    return Edit(source.name, name, decide)


def delete(source: SourceDetails, name: str) -> Edit:
    def decide(old: Trigger | None) -> None:
        if not old:
            raise missing(source.name, name)

    return Edit(source.name, name, decide)


def to(source: str, name: str, spec: TriggerSpec | None) -> Edit:
    """Whatever is there now. The caller has checked `spec`."""
    return Edit(source, name, lambda _: spec)


def specify(fields: Mapping[str, Any]) -> TriggerSpec:
    try:
        return TriggerSpec(**{name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise Faults.of(error.errors()) from None


def refuse_alerts(source: str) -> None:
    if source == status.ALERTS:
        raise Invalid(f"{source} is for subscriptions only, and takes no triggers")


def make(edits: Sequence[Edit]) -> list[TriggerDetails | FireclearError]:
    """Make each edit in turn, wait once, and say how each came out."""
    results = write(edits)
    made = [each.new for each in results if isinstance(each, Edited) and each.new]
    waiting.until_armed(made)
    standings = {
        name: TriggerProgress(sources.find(name), [each for each in made if each.source == name])
        for name in {trigger.source for trigger in made}
    }

    def view(edited: Edited) -> TriggerDetails:
        assert edited.new, "only `to` deletes what is not there"
        seen = TriggerDetails(edited.new, standings[edited.new.source], admin=True)
        seen.secret, seen.is_new = edited.secret, not edited.old
        return seen

    return [view(each) if isinstance(each, Edited) else each for each in results]


def make_one(edit: Edit) -> TriggerDetails:
    [view] = make([edit])
    if isinstance(view, FireclearError):
        raise view
    return view


def write(edits: Sequence[Edit]) -> list[Edited | FireclearError]:
    """Each source's edits are made in order, many to a transaction. A failure stops no other."""
    by_source: dict[str, list[Edit]] = defaultdict(list)
    for edit in edits:
        by_source[edit.source].append(edit)
    results = {source: iter(_write(some)) for source, some in by_source.items()}
    return [next(results[edit.source]) for edit in edits]


def _write(edits: list[Edit]) -> list[Edited | FireclearError]:
    done: list[Edited | FireclearError] = []
    races, deadline = 0, time.monotonic() + RACE_SECONDS
    while len(done) < len(edits):
        try:
            done += _transact(edits[len(done) : len(done) + triggers.MAX_PER_TRANSACTION])
            races, deadline = 0, time.monotonic() + RACE_SECONDS
        except table.Refused:
            if time.monotonic() > deadline:
                raise Busy("too many changes to this source at once; try again") from None
            races += 1
            time.sleep(random.uniform(0, min(0.01 * 2**races, 1)))
    return done


def _transact(edits: list[Edit]) -> list[Edited | FireclearError]:
    """Make as many of the first edits as fit in one transaction."""
    source = sources.find(edits[0].source).source
    stored = triggers.get_many(source.name, [edit.name for edit in edits])
    owned = destinations.get_many(trigger.id for trigger in stored.values())
    transaction = triggers.Transaction(source)
    destination_id = cache(lambda name: named.find(name).id)
    results: dict[str, Edited | FireclearError] = {}
    for edit in edits:
        if transaction.full or edit.name in results:
            break
        old = stored.get(edit.name)
        try:
            new = _revise(transaction, old, edit.decide(old), destination_id)
        except FireclearError as error:
            results[edit.name] = error
            continue
        secret = None
        if new and new is not old:
            actions, secret = _own_destination(owned.get(new.id), old, new)
            transaction.add(old, new, actions)
        results[edit.name] = Edited(old, new, secret)
    transaction.commit()
    return list(results.values())


def _revise(
    transaction: triggers.Transaction,
    old: Trigger | None,
    spec: TriggerSpec | None,
    destination_id: Callable[[str], str],
) -> Trigger | None:
    stamp = {
        "revision": old.revision + 1 if old else 1,
        "change": transaction.last_change + 1,
        "changed_at": clock.now(),
    }
    if not spec:
        return old and old.model_copy(update=stamp | {"deleted": True})
    if old and not differing(old, spec, TriggerSpec.model_fields):
        return old
    if not old and transaction.triggers >= MAX_TRIGGERS:
        raise Invalid(f"a source takes at most {MAX_TRIGGERS:,} triggers")
    id = old.id if old else uuid4().hex
    try:
        sends_to = destination_id(spec.destination) if spec.destination else spec.webhook and id
    except NotFound as error:
        raise Invalid(f"destination: {error}") from None
    fields = {field: getattr(spec, field) for field in FIELDS}
    return Trigger(
        **fields, **stamp, id=id, source=transaction.source.name, destination_id=sends_to
    )


def _own_destination(
    own: Destination | None, old: Trigger | None, new: Trigger
) -> tuple[list[Action], str | None]:
    """The writes to it, and a secret to show. It lasts as long as its trigger, even if the trigger
    loses its webhook, because a CLEAR goes where its FIRE went."""
    if new.deleted:
        return destinations.delete(own) if own else [], None
    if not new.webhook or (old and old.webhook == new.webhook):
        return [], None
    spec = DestinationSpec(url=new.webhook)
    if not own:
        own = Destination.new(spec, new.id)
        return destinations.create(own), own.secret
    if old and old.webhook:
        return destinations.replace(own, own.revised(spec)), None
    fresh = own.revised(spec).rotated()
    return destinations.replace(own, fresh), fresh.secret


def _check(source: SourceDetails, spec: TriggerSpec) -> None:
    refuse_alerts(source.name)
    if not source.schema:
        why = source.status.error or "it is loading"
        raise Conflict(f"the columns of '{source.name}' are not known yet: {why}")
    if found := faults(spec, source.schema):
        raise Faults(found)
