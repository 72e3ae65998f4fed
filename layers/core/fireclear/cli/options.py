"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def value_option(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help)


DATA = Path(".fireclear")
Data = Annotated[Path, value_option("DIR", "The folder that holds the state.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
SourceOption = Annotated[str | None, value_option("NAME", "Only this source.")]
TriggerOption = Annotated[str | None, value_option("NAME", "Only this trigger.")]


def lists_by_default(context: typer.Context) -> bool:
    """Whether a command group was run with no subcommand.

    Options before a subcommand are refused, because they would be ignored.
    """
    if context.invoked_subcommand and any(context.params.values()):
        context.fail(f"Put the options after '{context.invoked_subcommand}'.")
    return not context.invoked_subcommand
