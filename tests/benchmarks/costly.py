"""What subscribers with the read-only token can do to alerts, and to memory."""

import multiprocessing
import socket
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

from websockets.frames import Frame, Opcode

from tests.benchmarks.report import Figure
from tests.benchmarks.shapes import ladder, triggers
from tests.benchmarks.trial import trial
from tests.benchmarks.usage import resident, worked
from tests.support.live import Center, silent, text_frame, upgraded
from tests.support.tokens import READ_TOKEN

CLIENTS = 20
_ROUNDS = 3


def _where(term, count, client, join=" OR "):
    return join.join(term.format(n=client * count + n) for n in range(count))


def _sql(where):
    return text_frame(action="subscribe", id="a", sql=f"SELECT * FROM orders WHERE {where}")


def _aliases(client):
    columns = ["id", "symbol", "desk", "quantity", "price", "filled", "updated_at"]
    fields = " ".join(f"{name}_{client}_{n}: {name}" for name in columns for n in range(10))
    query = f"subscription {{ orders {{ data {{ {fields} }} }} }}"
    return text_frame(type="subscribe", id="a", payload={"query": query})


def _churn(client):
    requests = (_sql(f"price > {client}.{n}") for n in range(50))
    return b"".join(each + text_frame(action="unsubscribe", id="a") for each in requests)


# For each kind, what a client sends. It sends that again as soon as it is answered with an error.
KINDS = {
    "refused, 2,500 patterns": lambda c: _sql(_where("desk ILIKE '%z{n}%'", 2_500, c)),
    "500 patterns": lambda c: _sql(_where("symbol ILIKE '%z{n}%'", 500, c)),
    "1,000 operators": lambda c: _sql(_where("price * filled / quantity < -{n}", 333, c)),
    "10,000 values": lambda c: _sql(f"id NOT IN ({_where('{n}', 10_000, 0, ',')}) AND id > {c}"),
    "500 ages": lambda c: _sql(_where("age(updated_at) < {n}ms", 500, c)),
    "every row, 70 aliases": _aliases,
    "subscribing and leaving": lambda c: _churn(c) + text_frame(action="bad"),
    "pings": lambda c: (
        Frame(Opcode.PING, b"").serialize(mask=True) * 5_000 + text_frame(action="bad")
    ),
}


def _client(port, kind, number):
    """It only looks for the word "error", since parsing would take the server's processor."""
    request, is_graphql = KINDS[kind](number), KINDS[kind] is _aliases
    while True:
        path = "/graphql" if is_graphql else f"/center?token={READ_TOKEN}"
        with suppress(OSError), upgraded(port, path, ["graphql-transport-ws"]) as connection:
            connection.settimeout(None)
            if is_graphql:
                token = {"Authorization": f"Bearer {READ_TOKEN}"}
                connection.sendall(text_frame(type="connection_init", payload=token))
            connection.sendall(request)
            while data := connection.recv(1 << 20):
                if b'"error"' in data[-1_000:]:
                    connection.sendall(request)
                elif b"\x89\x00" in data[-2:]:
                    connection.sendall(Frame(Opcode.PONG, b"").serialize(mask=True))


def _clients(port, kind, started):
    for number in range(CLIENTS):
        threading.Thread(target=_client, args=(port, kind, number)).start()
    started.set()


@contextmanager
def _costly(port, kind, seconds):
    context = multiprocessing.get_context("spawn")
    started = context.Event()
    process = context.Process(target=_clients, args=(port, kind, started))
    process.start()
    try:
        started.wait()
        time.sleep(seconds)
        yield
    finally:
        process.kill()
        process.join()


def _until_idle(process):
    while True:
        before = worked(process)
        time.sleep(0.5)
        if worked(process) - before < 0.1:
            return


def alerts_beside(options):
    updates = options.size(200_000)
    with trial(triggers(ladder, 1), rows=options.size(20_000)) as running:
        port = running.server.port

        def measure():
            """The seconds for a stream's alerts, and for one alert on a quiet stream."""
            rate, note = sorted(running.burst(updates) for _ in range(_ROUNDS))[_ROUNDS // 2]
            delays = []
            for breach in [True, False] * _ROUNDS * 2:
                time.sleep(0.15)
                delays.append(running.play(running.planted(breach)))
            return (updates / rate, f" ({note})"), (statistics.median(delays), "")

        running.burst(updates)  # it pays for lazy set-up
        for kind in KINDS:
            _until_idle(running.server.process)
            plain = measure()
            with Center(port, "SELECT * FROM orders WHERE id = 0") as console:
                console.load()
                with _costly(port, kind, options.seconds):
                    beside = measure()
                    last = running.orders.calm(0)
                    running.feed.view.commit(last)
                    while console.rows[0]["filled"] != last["filled"]:  # it checks each change
                        console.read()
            names = "a stream's alerts", "a lone alert"
            for name, (without, usual), (seconds, used) in zip(names, plain, beside, strict=True):
                note = f"{1_000 * seconds:,.0f} ms{used} against {1_000 * without:,.0f}{usual}"
                work = f"time of {name} beside {CLIENTS} subscribers: {kind}"
                yield Figure(work, seconds / without, "x", note=note, at_most=2)


def memory_of_stalled(options):
    sockets, rows = options.size(500), options.size(20_000)
    with trial(triggers(ladder, 1), rows=rows) as running, ExitStack() as parts:
        server, peaks, done = running.server, [], threading.Event()

        def sample():
            while not done.wait(0.1):
                peaks.append(resident(server.process))

        threading.Thread(target=sample, daemon=True).start()
        parts.callback(done.set)
        before = resident(server.process)
        for number in range(sockets):
            sql = f"SELECT * FROM orders WHERE price > -{number}"
            connection = parts.enter_context(silent(server.port, sql))
            # Or the kernel would hold a whole load, where a network would not.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_000)
        _until_idle(server.process)
        work, note = (
            f"{sockets} filters on {rows:,} rows, none reading",
            f"{before / 1e6:.0f} before",
        )
        yield Figure(f"peak memory, {work}", max(peaks) / 1e6, "MB", note=note, at_most=1_024)
        running.burst(2 * rows)
        _until_idle(server.process)
        yield Figure("and after every row has changed", max(peaks) / 1e6, "MB", at_most=1_024)
