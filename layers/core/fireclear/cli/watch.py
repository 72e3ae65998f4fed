"""`fireclear watch`."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Any

import typer

from fireclear import clock
from fireclear.cli.client import Client, path
from fireclear.cli.options import Json, value_option
from fireclear.cli.output import Item, TableColumns, as_text, counted, pairs, plain, say, show
from fireclear.errors import FireclearError, Invalid, no_such

_REDRAW_SECONDS = 0.2


class MatchingRows:
    """The matching rows, in the order in which they came, and whether they can be trusted."""

    def __init__(self) -> None:
        self.rows: dict[object, Item] = {}
        self.status, self.cause = "loading", ""
        self._load: dict[object, Item] = {}

    def take(self, frame: Item) -> Iterator[Item]:
        """Apply a frame, and give the changes. After a reload these are the net changes."""
        kind = frame["type"]
        if kind == "updates":
            is_live = self.status == "live"
            rows = self.rows if is_live else self._load
            for update in frame["updates"]:
                if update["action"] == "delete":
                    row = rows.pop(update["objectId"], {})
                else:
                    row = rows[update["objectId"]] = update["row"]
                if is_live:
                    yield {"action": update["action"], "row": row}
        elif kind == "snapshot":
            before, self.rows = self.rows, self._load
            yield from ({"action": "delete", "row": before[id]} for id in before.keys() - self.rows)
            for id, row in self.rows.items():
                if before.get(id) != row:
                    yield {"action": "update" if id in before else "add", "row": row}
            yield from self._set_status("live")
        elif kind == "lost":
            yield from self._set_status("disconnected", frame["message"])
        elif kind == "status" and frame["connected"]:
            yield from self._set_status("loading")
        elif kind == "status":
            yield from self._set_status("stale", "the source is down or loading")

    def _set_status(self, status: str, cause: str = "") -> Iterator[Item]:
        is_new = status != self.status
        self.status, self.cause, self._load = status, cause, {}
        if is_new:
            yield {"status": status, "cause": cause or None}


def watch(
    source: Annotated[str, typer.Argument(help="A source, or fireclear_alerts for open alerts.")],
    condition: Annotated[
        str | None, typer.Argument(help="As text or a JSON tree. Without it, every row.")
    ] = None,
    columns: Annotated[str | None, value_option("A,B", "Only these columns, and the key.")] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Print the rows that match now, and stop.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a live table of the rows that meet a condition.

    Into a pipe, or with --json, it prints a line for each change instead. It says when it is
    disconnected or the source is down, and carries on when they are back.

    \b
    Examples:
      fireclear watch limits 'value > 0.9 * threshold'
      fireclear watch positions 'age(updated_at) > 30s' --columns symbol --once
      fireclear watch fireclear_alerts
    """
    from fireclear.cli.live_client import frames

    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # it logs a lost ping's traceback
    client = Client()
    described = client.call("GET", path("sources", source))
    request = {"sql": f"SELECT {_selection(described, columns)} FROM `{source}`"}
    stream = frames(client, request | {"where": _spelling(condition)})
    if once:
        _print_once(stream, as_json)
    elif sys.stdout.isatty() and not as_json:
        _draw(stream, f"{source} where {condition}" if condition else source)
    else:
        _print_changes(stream, as_json)


def _selection(source: Item, columns: str | None) -> str:
    if not columns:
        return "*"
    known = [column["name"] for column in source["columns"]]
    names = [name.strip() for name in columns.split(",")]
    for name in names:
        if known and name not in known:
            raise Invalid(f"--columns: {no_such('column', name, known)}")
    return ", ".join(f"`{name.replace('`', '``')}`" for name in [*source["primary_key"], *names])


def _spelling(condition: str | None) -> Any:
    if not (condition and condition.lstrip().startswith("{")):
        return condition
    from fireclear.rows.numbers import float_or_text

    try:
        return json.loads(condition, parse_float=float_or_text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the condition is not valid JSON: {error}") from None


def _print_once(frames: Iterable[Item], as_json: bool) -> None:
    matching = MatchingRows()
    for frame in frames:
        list(matching.take(frame))
        if matching.cause:
            raise FireclearError(f"cannot read the rows: {matching.cause}")
        if matching.status == "live":
            break
    rows = matching.rows.values()
    cells: TableColumns = {
        name: lambda row, name=name: as_text(row[name]) for name in next(iter(rows), ())
    }
    show(rows, cells, as_json, "No rows match.")


def _print_changes(frames: Iterable[Item], as_json: bool) -> None:
    matching = MatchingRows()
    for frame in frames:
        for change in matching.take(frame):
            if as_json:
                print(json.dumps(change))
            elif "row" in change:
                say(f"{clock.iso(clock.now())}  {change['action']:6}  {pairs(change['row'])}")
            else:
                say(f"{clock.iso(clock.now())}  {_headline(matching)}")
        sys.stdout.flush()


def _headline(matching: MatchingRows) -> str:
    if matching.status == "live":
        return f"LIVE: {counted(len(matching.rows), 'row')}"
    cause = f": {matching.cause}; waiting for it" if matching.cause else ""
    return matching.status.upper() + cause


def _draw(frames: Iterable[Item], title: str) -> None:
    from rich.console import Group
    from rich.live import Live
    from rich.table import Column, Table
    from rich.text import Text

    def screen(height: int) -> Group:
        is_live = matching.status == "live"
        rows = list(islice(reversed(matching.rows.values()), max(height - 5, 1)))
        headings = [Column(Text(plain(name)), no_wrap=True) for name in next(iter(rows), ())]
        table = Table(*headings, box=None, pad_edge=False, row_styles=["" if is_live else "dim"])
        for row in rows:
            table.add_row(*(Text(plain(as_text(value))) for value in row.values()))
        hidden = len(matching.rows) - len(rows)
        return Group(
            Text(plain(_headline(matching)), "bold green" if is_live else "bold white on red"),
            Text(plain(title), "dim", no_wrap=True),
            table,
            Text(f"and {hidden:,} that matched earlier" if hidden else "", "dim"),
        )

    matching, drawn_at = MatchingRows(), 0.0
    with Live(screen=True, auto_refresh=False) as live:
        for frame in frames:
            status_changed = any("status" in change for change in list(matching.take(frame)))
            if status_changed or time.monotonic() - drawn_at > _REDRAW_SECONDS:
                live.update(screen(live.console.height), refresh=True)
                drawn_at = time.monotonic()
