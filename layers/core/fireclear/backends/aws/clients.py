"""AWS clients, made once and shared between threads."""

import threading
from functools import cache
from typing import Any

import boto3
import msgspec
from botocore.config import Config

_CONFIG = Config(
    connect_timeout=3,
    read_timeout=5,
    retries={"mode": "standard", "total_max_attempts": 4},
    max_pool_connections=64,
    tcp_keepalive=True,
    user_agent="fireclear",  # botocore would build its own twice for every call
    parameter_validation=False,  # AWS checks them anyway, and here it costs more than the call
)
_making = threading.Lock()  # a client is safe to share, but not to make in two threads at once


@cache
def client(service: str) -> Any:
    with _making:
        made = boto3.client(service, config=_CONFIG)
    if service == "dynamodb":
        # Items are already in the shape that is sent, and botocore's walk over each of their
        # attributes would be most of the cost of an event. Binary values come back as base64.
        made.meta.events.register_last("before-parameter-build", _encode_request)
        made.meta.events.register("before-call", _send_encoded)
        made.meta.events.register("before-parse", _decode_reply)
    return made


def _encode_request(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    context["encoded"] = msgspec.json.encode(params)
    params |= {name: type(big)() for name, big in params.items() if type(big) in (list, dict)}


def _send_encoded(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    params["body"] = context["encoded"]


def _decode_reply(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    if response_dict["status_code"] == 200:
        customized_response_dict.update(msgspec.json.decode(response_dict["body"] or b"{}"))
        response_dict["body"] = b"{}"
