"""The one DynamoDB table, with items as plain dicts of text, whole numbers, bytes and booleans."""

import heapq
import random
import re
import time
import zlib
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, Literal

from botocore.exceptions import ClientError

from fireclear import clock
from fireclear.backends.aws import clients
from fireclear.chunks import chunks
from fireclear.settings import settings

Item = dict[str, Any]
ItemKey = tuple[str, str]
Action = dict[str, dict[str, Any]]

FORMAT = 1  # stored in every item as `v`
SHARDS = 8  # a partition takes 1,000 writes a second
MAX_ACTIONS = 100  # in one transaction
MAX_BYTES = 3_000_000  # of bodies in one transaction, which leaves room under DynamoDB's 4 MB

_KINDS = {str: "S", int: "N", bytes: "B", bool: "BOOL"}
_BUSY = {"TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"}
_readers = ThreadPoolExecutor(16, thread_name_prefix="table")


class Refused(Exception):
    """Nothing was written, because the conditions of the actions at `places` did not hold."""

    def __init__(self, places: list[int]) -> None:
        self.places = places


def shard(text: str) -> int:
    return zlib.crc32(text.encode()) % SHARDS


def shards(prefix: str) -> list[str]:
    return [f"{prefix}#{number}" for number in range(SHARDS)]


def ordered(number: int) -> str:
    """A number as a sort key."""
    return f"{number:018}"


def expiry(days: float) -> int:
    """A value for `expires`. DynamoDB can take two more days to remove the item."""
    return int(clock.now() + days * clock.DAY) // clock.SECOND


def put(item: Item, when: str = "", **values: Any) -> Action:
    """In an expression, `#name` is an attribute and `:name` is one of `values`."""
    return _action("Put", {"Item": _encode(item | {"v": FORMAT})}, values, ConditionExpression=when)


def update(key: ItemKey, change: str, when: str = "", **values: Any) -> Action:
    stamp = "SET #v = :v"
    change = change.replace("SET", f"{stamp},", 1) if "SET" in change else f"{stamp} {change}"
    expressions = {"UpdateExpression": change, "ConditionExpression": when}
    return _action("Update", {"Key": _key(key)}, values | {"v": FORMAT}, **expressions)


def delete(key: ItemKey, when: str = "", **values: Any) -> Action:
    return _action("Delete", {"Key": _key(key)}, values, ConditionExpression=when)


def write(*actions: Action) -> None:
    """Make all the writes or none. A lone write that boto3 repeats can refuse its own result."""
    pauses = _pauses()
    while True:
        try:
            if len(actions) > 1:
                _dynamodb().transact_write_items(TransactItems=list(actions))
            elif actions:
                [(verb, request)] = actions[0].items()
                getattr(_dynamodb(), f"{verb.lower()}_item")(**request)
            return
        except ClientError as error:
            reasons = error.response.get("CancellationReasons") or [error.response["Error"]]
            codes = [reason.get("Code", "").removesuffix("Exception") for reason in reasons]
            if refused := [n for n, code in enumerate(codes) if code == "ConditionalCheckFailed"]:
                raise Refused(refused) from None
            if _BUSY.isdisjoint(codes) or not next(pauses, False):
                raise


def delete_many(keys: Iterable[ItemKey]) -> None:
    """Best effort: what DynamoDB leaves unprocessed is still there for the next call."""
    for group in chunks(keys, 25):
        requests = [{"DeleteRequest": {"Key": _key(key)}} for key in group]
        _dynamodb().batch_write_item(RequestItems={settings().table: requests})


def get(key: ItemKey) -> Item | None:
    reply = _dynamodb().get_item(TableName=settings().table, Key=_key(key), ConsistentRead=True)
    return _decode(reply["Item"]) if "Item" in reply else None


def get_many(keys: Iterable[ItemKey]) -> dict[ItemKey, Item]:
    """Those of the items that exist."""
    groups = list(chunks(dict.fromkeys(keys), 100))
    found = _readers.map(_get_group, groups) if len(groups) > 1 else map(_get_group, groups)
    return {(item["pk"], item["sk"]): item for group in found for item in group}


def query(
    partition: str,
    low: str = " ",
    high: str = "\U0010ffff",
    *,
    index: Literal["by_source", "by_trigger"] | None = None,
    backwards: bool = False,
    page_size: int | None = None,
) -> Iterator[Item]:
    """A partition's items from `low` through `high`. An index may lag, and has keys only."""
    if low > high:
        return
    key, order = (index, "place") if index else ("pk", "sk")
    between = f"#{key} = :partition AND #{order} BETWEEN :low AND :high"
    request: dict[str, Any] = {"IndexName": index} if index else {"ConsistentRead": True}
    request |= {"ScanIndexForward": not backwards} | ({"Limit": page_size} if page_size else {})
    values = {"partition": partition, "low": low, "high": high}
    request = _action("Query", request, values, KeyConditionExpression=between)["Query"]
    while True:
        reply = _dynamodb().query(**request)
        yield from map(_decode, reply["Items"])
        if "LastEvaluatedKey" not in reply:
            return
        request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]


def page(
    partitions: Sequence[str],
    limit: int,
    cursor: str | None = None,
    low: str = " ",
    high: str = "\U0010ffff",
    *,
    index: Literal["by_source", "by_trigger"] | None = None,
    backwards: bool = False,
) -> tuple[list[Item], str | None]:
    """Whole items of several partitions in one order, and the cursor of the next page."""
    order = "place" if index else "sk"
    if cursor:
        low, high = (low, min(high, cursor)) if backwards else (max(low, cursor), high)

    # A shard seldom gives a page more than twice its share. If one does, it is read on.
    size = limit + 1 if len(partitions) == 1 else 2 * limit // SHARDS + 5

    def first(partition: str) -> Iterator[Item]:
        items = query(partition, low, high, index=index, backwards=backwards, page_size=size)
        return chain(list(islice(items, 1)), items)

    merged = heapq.merge(
        *_readers.map(first, partitions), key=lambda item: item[order], reverse=backwards
    )
    items, following = list(islice(merged, limit)), next(merged, None)
    if index:
        keys = [(item["pk"], item["sk"]) for item in items]
        whole = get_many(keys)
        items = [whole[key] for key in keys if key in whole]
    return items, following[order] if following else None


def _get_group(keys: list[ItemKey]) -> list[Item]:
    name, pauses, items = settings().table, _pauses(), []
    request = {name: {"Keys": [_key(key) for key in keys], "ConsistentRead": True}}
    while request:
        reply = _dynamodb().batch_get_item(RequestItems=request)
        found = reply["Responses"].get(name, [])
        items += [_decode(item) for item in found]
        request = reply.get("UnprocessedKeys")
        if request and not found and not next(pauses, False):
            raise TimeoutError("DynamoDB kept throttling a read")
    return items


def _pauses() -> Iterator[bool]:
    for attempt in range(8):
        time.sleep(random.uniform(0, 0.01 * 2**attempt))
        yield True


def _dynamodb() -> Any:
    return clients.client("dynamodb")


def _action(verb: str, request: dict[str, Any], values: Item, **expressions: str) -> Action:
    request |= {field: text for field, text in expressions.items() if text}
    request["TableName"] = settings().table
    if names := re.findall(r"#\w+", " ".join(expressions.values())):
        request["ExpressionAttributeNames"] = {name: name[1:] for name in names}
    if values:
        request["ExpressionAttributeValues"] = _encode({f":{k}": v for k, v in values.items()})
    return {verb: request}


def _key(key: ItemKey) -> dict[str, Any]:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _encode(item: Item) -> dict[str, Any]:
    """None leaves an attribute out."""
    return {
        name: {_KINDS[type(value)]: str(value) if type(value) is int else value}
        for name, value in item.items()
        if value is not None
    }


def _decode(stored: dict[str, Any]) -> Item:
    item: Item = {
        name: int(value) if kind == "N" else b64decode(value) if kind == "B" else value
        for name, typed in stored.items()
        for kind, value in typed.items()
    }
    if item.get("v", FORMAT) > FORMAT:
        raise RuntimeError(f"item {item['pk']} was written by a later release of fireclear")
    return item
