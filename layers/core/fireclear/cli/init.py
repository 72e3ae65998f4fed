"""`fireclear init`: from a database's URL to a configuration file."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fireclear.errors import Conflict, FireclearError


def init(
    url: Annotated[str, typer.Argument(help="postgresql://user:password@host:port/database")],
    tables: Annotated[
        list[str] | None,
        typer.Argument(help="Tables, or Materialize views.", show_default="all that are ready"),
    ] = None,
    publication: Annotated[
        str | None,
        typer.Option(help="One that an administrator made.", show_default="fireclear's own"),
    ] = None,
    config: Annotated[Path, typer.Option(help="The file to write.")] = Path("fireclear.yaml"),
) -> None:
    """Write a configuration file for a PostgreSQL or Materialize database, which is only read."""
    import asyncio

    from fireclear.cli import init_database, init_template

    if config.exists():
        raise Conflict(f"{config} already exists; move it, or give --config another name")
    found = asyncio.run(init_database.survey(url, tables or [], publication))
    for problem in found.problems:
        typer.echo(f"Not ready: {problem}", err=True)
    if not found.sources:
        raise FireclearError("no table can be followed yet, so nothing was written")
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(init_template.text(found))
    except OSError as error:
        raise FireclearError(f"cannot write {config}: {error.strerror}") from None

    typer.echo(f"Wrote {config} with {', '.join(source.name for source in found.sources)}.")
    if found.type == "materialize":
        typer.echo("Materialize has no primary keys, so check the guess at each primary_key.")
    if found.problems:
        typer.echo("Fix what is not ready. A source that is down starts by itself once it is.")
    typer.echo("Next:")
    if found.url is None:
        typer.echo(f"  export {init_template.URL_VARIABLE}='...'  # the URL that you gave")
    option = "" if config == Path("fireclear.yaml") else f" --config {shlex.quote(str(config))}"
    typer.echo(f"  fireclear dev{option}")
