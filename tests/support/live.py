"""Clients of the two live protocols. Each keeps the rows as a screen would, and checks on the way
that no row is added twice and that none changes before it is added."""

import json
import socket

from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect
from websockets.uri import parse_uri

from tests.support.tokens import READ_TOKEN


class Socket:
    def __init__(self, port, path, **options):
        self.socket = connect(
            f"ws://127.0.0.1:{port}{path}",
            proxy=None,
            ping_interval=None,
            close_timeout=1,
            **options,
        ).__enter__()
        self.rows = {}

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.socket.close()

    def send(self, **message):
        self.socket.send(json.dumps(message))

    def receive(self, seconds=30):
        return json.loads(self.socket.recv(seconds))

    def read_until(self, condition):
        while not condition():
            self.read()
        return self.rows


class Center(Socket):
    """`rows` is by objectId. Give `sql` to subscribe at once."""

    def __init__(self, port, sql=None, token=READ_TOKEN, headers=None, **options):
        path = f"/center?token={token}" if token else "/center"
        super().__init__(port, path, additional_headers=headers)
        self.loaded = False
        if sql:
            self.send(action="subscribe", id="a", sql=sql, **options)

    def read(self):
        frame = self.receive()
        assert frame["type"] != "error", frame
        if frame["type"] == "status":
            self.loaded = False
            if frame["connected"]:
                self.rows = {}
        self.loaded |= frame["type"] == "snapshot"
        for update in frame.get("updates", ()):
            assert (update["objectId"] in self.rows) == (update["action"] != "add"), update
            if update["action"] == "delete":
                del self.rows[update["objectId"]]
            else:
                self.rows[update["objectId"]] = update["row"]
        return frame

    def load(self):
        return self.read_until(lambda: self.loaded)


class GraphQL(Socket):
    """`read` needs `operation`, `fields` and `data` with its `id` to be selected."""

    def __init__(self, port, query=None, token=READ_TOKEN, **variables):
        super().__init__(port, "/graphql", subprotocols=["graphql-transport-ws"])
        if token:
            self.send(type="connection_init", payload={"Authorization": f"Bearer {token}"})
            assert self.receive() == {"type": "connection_ack"}
        if query:
            self.subscribe(query, **variables)

    def subscribe(self, query, id="a", **variables):
        self.send(type="subscribe", id=id, payload={"query": query, "variables": variables})

    def read(self):
        message = self.receive()
        assert message["type"] == "next", message
        [update] = message["payload"]["data"].values()
        operation, data = update["operation"], update["data"]
        assert (data["id"] in self.rows) == (operation != "INSERT"), update
        if operation == "DELETE":
            del self.rows[data["id"]]
        else:
            changed = {name: data[name] for name in update["fields"] if name in data}
            self.rows.setdefault(data["id"], {}).update(changed)
        return update


def close_of(client):
    """Read to the end, and give the code and reason that the server closed with."""
    try:
        while True:
            client.socket.recv(30)
    except ConnectionClosed as closed:
        return closed.rcvd.code, closed.rcvd.reason


def upgraded(port, path, subprotocols=None):
    """A plain socket, after the handshake."""
    uri = parse_uri(f"ws://127.0.0.1:{port}{path}")
    protocol = ClientProtocol(uri, subprotocols=subprotocols)
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    protocol.send_request(protocol.connect())
    connection.sendall(b"".join(protocol.data_to_send()))
    response = b""
    while not response.endswith(b"\r\n\r\n"):
        if not (byte := connection.recv(1)):
            raise ConnectionError(response)
        response += byte
    return connection


def text_frame(**message):
    return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True)


def silent(port, sql):
    """A socket that subscribes at /center and then neither reads nor closes, like a lost laptop."""
    connection = upgraded(port, f"/center?token={READ_TOKEN}")
    connection.sendall(text_frame(action="subscribe", sql=sql))
    return connection
