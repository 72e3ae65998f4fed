"""The commands that run a stack on this machine."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fireclear.cli.apply import tell_once
from fireclear.cli.client import PORT
from fireclear.cli.options import value_option
from fireclear.cli.output import counted, note

_SLOT_REMAINS = (
    "PostgreSQL keeps its log for the next run, without limit. If there will be none, drop the "
    "slot: see `SELECT slot_name FROM pg_replication_slots`, then `pg_drop_replication_slot`."
)

Port = Annotated[int, typer.Option(min=0, max=65535, help="The loopback port to serve on.")]


def demo(
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    port: Port = PORT,
) -> None:
    """Watch a simulated trading desk fire and clear. Nothing else needs to be running."""
    from fireclear.local import demo

    demo.run(seconds, port)


def dev(
    config: Annotated[
        Path | None,
        typer.Option(help="The file to apply at the start.", show_default="fireclear.yaml"),
    ] = None,
    port: Port = PORT,
    aws_endpoint: Annotated[
        str | None, value_option("URL", "Keep the state in an AWS emulator that already runs.")
    ] = None,
) -> None:
    """Run the whole stack here: the API, the console, the stream task and delivery."""
    import logging

    import uvloop

    from fireclear.config import loading
    from fireclear.config.model import Config
    from fireclear.local.server import running, stop_signal

    path = config or Path("fireclear.yaml")
    loaded = loading.load(path) if config or path.exists() else Config()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")

    async def serve() -> None:
        stop = stop_signal()
        async with running(loaded, port, Path(".fireclear"), aws_endpoint) as stack:
            print(f"fireclear is ready. Console: {stack.link}\n  {stack.export}")
            if not os.getenv("FIRECLEAR_READ_TOKEN"):
                print(f"  Read-only token: {stack.read_token}")
            if pending := len(stack.applied.pending):
                print(f"{counted(pending, 'trigger')} not armed yet: see `fireclear sources`.")
            tell_once(stack.applied.model_dump())
            sys.stdout.flush()
            await stop.wait()
            if any(each.status.retained_bytes is not None for each in stack.task.runners.values()):
                note(_SLOT_REMAINS)

    uvloop.run(serve())
