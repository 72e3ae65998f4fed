"""The two servers under test, behind one `arm`."""

import shlex
from contextlib import contextmanager, suppress

import httpx
import psutil

from fireclear.chunks import chunks
from fireclear.cli.apply_in_parts import PART_TRIGGERS
from tests.support.materialize import PASSWORD
from tests.support.stack import Stack
from tests.support.waiting import until


class Fireclear(Stack):
    is_ordered = True

    def __init__(self, folder, feed, webhook, aws_endpoint):
        config = {"sources": {"orders": feed.source}, "destinations": {"hook": {"url": webhook}}}
        super().__init__(folder, config, aws_endpoint)
        del self.environment["FIRECLEAR_LEASE_SECONDS"]

    def arm(self, specs):
        for part in chunks(specs, PART_TRIGGERS):
            part = [{"source": "orders", "destination": "hook"} | spec for spec in part]
            reply = self.http.post("/v1/apply?wait=false", json={"triggers": part})
            assert reply.is_success, reply.text
        # Triggers are armed in the order of their changes.
        last = f"/sources/orders/triggers/{specs[-1]['name']}"
        until(lambda: self.get(last)["status"] == "armed", 600)


class Peer(Stack):
    """A command that takes tycostream's environment. It shares only a Stack's HTTP client."""

    is_ordered = False  # it promises no order, so only lost and false events count against it

    def __init__(self, folder, feed, webhook, command):
        source = {"primary_key": "id", "columns": feed.source["columns"]}
        super().__init__(folder, {"sources": {"orders": source}})
        self._command, self._webhook = shlex.split(command), webhook
        self.environment |= {
            "DATABASE_HOST": "127.0.0.1",
            "DATABASE_PORT": str(feed.port),
            "DATABASE_USER": "materialize",
            "DATABASE_PASSWORD": PASSWORD,
            "DATABASE_NAME": "materialize",
            "SCHEMA_PATH": str(folder / "fireclear.yaml"),
            "GRAPHQL_PORT": str(self.port),
            "LOG_LEVEL": "error",
        }

    def start(self):
        with self.log.open("ab") as log:
            self.process = psutil.Popen(
                self._command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        until(self._answers, 60)

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            for child in self.process.children(recursive=True):
                child.kill()
            super().kill()

    def arm(self, specs):
        for part in chunks(specs, 50):
            inputs = {f"v{n}": spec | {"webhook": self._webhook} for n, spec in enumerate(part)}
            heading = " ".join(f"${name}: ordersTriggerInput!" for name in inputs)
            body = " ".join(f"{v}: create_orders_trigger(input: ${v}) {{ name }}" for v in inputs)
            self.graphql(f"mutation({heading}) {{ {body} }}", **inputs)

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.graphql("{ __typename }")
        return False


@contextmanager
def running(server):
    """A benchmark has nothing to save, so it does not wait for a clean stop."""
    try:
        server.start()
        yield server
    except Exception as failure:
        failure.add_note(f"The server's log ends: {server.log.read_text()[-2_000:]}")
        raise
    finally:
        if server.process:
            server.kill()
