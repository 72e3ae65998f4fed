"""A client that reaches the two API handlers in this process, through the local gateway."""

import asyncio

import httpx

from fireclear.local.gateway import gateway

COLUMNS = {
    "id": "Integer",
    "symbol": "String",
    "quantity": "Integer",
    "price": "Decimal",
    "serial": "BigInt",
    "side": "side",
}
TRADES = {
    "url": "postgresql://user:source-password@127.0.0.1:1/trades",
    "primary_key": "id",
    "columns": COLUMNS,
    "enums": {"side": ["buy", "sell"]},
}
HOOK = "http://127.0.0.1:1/hook"
TRIGGERS = "/sources/trades/triggers"


class Api:
    """Each verb asserts its status, by default any success, and gives the body."""

    def __init__(self, runtime, token):
        self.runtime = runtime
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, method, path, **request):
        async def call():
            transport = httpx.ASGITransport(gateway(self.runtime))
            async with httpx.AsyncClient(transport=transport, headers=self.headers) as client:
                return await client.request(method, f"http://127.0.0.1{path}", **request)

        return asyncio.run(call())

    def get(self, path, expect=None, /, **parameters):
        return checked(self.send("GET", f"/v1{path}", params=parameters), expect)

    def post(self, path, expect=None, /, **body):
        return checked(self.send("POST", f"/v1{path}", json=body), expect)

    def put(self, path, expect=None, /, **body):
        return checked(self.send("PUT", f"/v1{path}", json=body), expect)

    def patch(self, path, expect=None, /, **body):
        return checked(self.send("PATCH", f"/v1{path}", json=body), expect)

    def delete(self, path, expect=204):
        return checked(self.send("DELETE", f"/v1{path}"), expect)

    def all(self, path, **parameters):
        """The items of every page."""
        page = self.get(path, **parameters)
        items = page["items"]
        while page["next"]:
            page = self.get(path, **parameters, cursor=page["next"])
            items += page["items"]
        return items

    def ask(self, query, expect=200, /, **variables):
        """A whole GraphQL response."""
        body = {"query": query, "variables": variables}
        return checked(self.send("POST", "/graphql", json=body), expect)

    def graphql(self, query, **variables):
        reply = self.ask(query, **variables)
        assert "errors" not in reply, reply
        return reply["data"]


def checked(response, expect):
    assert response.status_code == expect if expect else response.is_success, response.text
    if not response.is_success:
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["status"] == response.status_code
    return response.json() if response.content else None
