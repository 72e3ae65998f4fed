"""One deployed unit as a process: `python -m tests.faults.chaos.unit ROLE [SAFEGUARD]`.

Naming a safeguard switches it off, to show that the check can fail.
"""

import asyncio
import os
import runpy
import socket
import sys

from fireclear.local import template


def without_fencing():
    """A task that has lost the lease does not notice, and may still commit."""
    from fireclear.store import journal, lease, table

    def unconditional(self, head, *rest):
        request = head["Update"]
        del request["ConditionExpression"]
        for kind in "ExpressionAttributeNames", "ExpressionAttributeValues":
            used = request["UpdateExpression"].replace(",", " ").replace(")", " ").split()
            request[kind] = {name: value for name, value in request[kind].items() if name in used}
        table.write(head, *rest)

    journal.Journal._write = unconditional
    renew = lease.renew
    lease.renew = lambda term: renew(term) or True


def without_ordering():
    """Each event is sent when its own message comes, whatever went before it."""
    from fireclear.delivery import webhook
    from fireclear.delivery.courier import Courier
    from fireclear.store import destinations, table

    in_order = Courier.run

    def run(self):
        for each in self.woken:
            if each.event.trigger_name == "muted":  # mutes stay on
                return in_order(self)
            destination = destinations.from_item(table.get(destinations.key(each.destination)))
            attempt, _ = webhook.post(destination, each.event.event_id, each.body)
            assert not attempt.error, "its message will come back"
        return None

    Courier.run = run


def without_recovery():
    """A new task resumes from the stored position, and does not read the journal."""
    from fireclear.store import journal

    journal.Journal.entries = lambda self: []


SAFEGUARDS = {
    "fencing": without_fencing,
    "ordering": without_ordering,
    "recovery": without_recovery,
}


def stream():
    runpy.run_path(str(template.ROOT / "functions/stream/handler.py"), run_name="__main__")


def deliver():
    runpy.run_module("tests.support.worker", run_name="__main__")


def api():
    from fireclear.local.gateway import gateway
    from fireclear.web.live.server import serve

    listener = socket.create_server(("127.0.0.1", int(os.environ["FIRECLEAR_PORT"])))
    asyncio.run(serve(gateway, listener, asyncio.Event()))


if __name__ == "__main__":
    for safeguard in sys.argv[2:]:
        SAFEGUARDS[safeguard]()
    {"stream": stream, "deliver": deliver, "api": api}[sys.argv[1]]()
