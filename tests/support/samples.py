"""The sample events in events/, and the stack that they are written for."""

import json
import os
from contextlib import contextmanager
from unittest import mock

from fireclear.backends.aws import clients
from fireclear.local.emulator import emulator, offline
from fireclear.settings import settings
from fireclear.store import destinations, history, table
from tests.support.sam import ROOT
from tests.support.stack import Stack

FOLDERS = {
    "RestFunction": "rest_api",
    "GraphqlFunction": "graphql_api",
    "DeliverFunction": "deliver",
}
TOKEN = "local-admin-token"


def samples(function):
    paths = sorted((ROOT / "events" / FOLDERS[function]).glob("*.json"))
    return {path.stem: json.loads(path.read_text()) for path in paths}


@contextmanager
def local_stack(folder):
    """`fireclear dev`, and the functions' environment from events/local.json, on a free port."""
    with emulator(folder) as url, Stack(folder, {}, url, FIRECLEAR_API_TOKEN=TOKEN) as stack:
        stack.http.headers["Authorization"] = f"Bearer {TOKEN}"
        text = (ROOT / "events/local.json").read_text().replace("http://127.0.0.1:4566", url)
        yield stack, offline(url) | json.loads(text)["Parameters"]


def put_in_history(environment, event, destination):
    """Write the event as the stream task would have, so that a message about it is acted on."""
    try:
        with mock.patch.dict(os.environ, environment):
            _forget_environment()
            pk, sk = history.event_key(event["alert_id"], event["sequence"])
            item = {"pk": pk, "sk": sk, "body": json.dumps(event), "previous": 0}
            table.write(table.put(item | {"destination": destinations.named(destination).id}))
    finally:
        _forget_environment()


def _forget_environment():
    settings.cache_clear()
    clients.client.cache_clear()
