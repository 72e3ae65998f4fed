"""Connections to one database, our names in it, and whether its server can replicate."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import msgspec
from psycopg.sql import SQL

from fireclear.errors import SourceError
from fireclear.model.sources import PostgresConfig
from fireclear.sources import libpq
from fireclear.sources.libpq import Connection
from fireclear.sources.messages import Cursor, digest

Lsn = int  # a position in the write-ahead log
T = TypeVar("T")

SILENCE_SECONDS = 10  # after this long, either end treats the connection as dead
OLDEST_VERSION = 15

_NOT_IN_GROUP = re.compile(r"password|ssl\w+|keepalives\w*|\w+_timeout")
_TLS_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]

# libpq.connect sets the more common settings that affect a value's text.
_SETTINGS = """
    SET IntervalStyle = 'postgres'; SET bytea_output = 'hex'; SET row_security = off;
    SET statement_timeout = 0; SET lock_timeout = '3s'
"""

_SERVER = """
    SELECT current_setting('wal_level') AS wal_level, pg_is_in_recovery() AS standby,
        current_setting('synchronous_standby_names') AS synchronous,
        current_setting('application_name') AS application, quote_ident(rolname) AS role,
        rds.oid IS NOT NULL AS rds,
        rolsuper OR rolreplication OR coalesce(pg_has_role(rds.oid, 'USAGE'), false) AS replicates
    FROM pg_roles LEFT JOIN (SELECT oid FROM pg_roles WHERE rolname = 'rds_replication') rds ON true
    WHERE rolname = current_user
"""


class _Server(msgspec.Struct):
    wal_level: str
    standby: bool
    synchronous: str
    application: str
    role: str
    rds: bool
    replicates: bool


def group(config: PostgresConfig) -> str:
    """Sources share a slot if their URLs differ only in password, TLS and timeouts."""
    given = libpq.parameters(config.url)
    shared = sorted(item for item in given.items() if not _NOT_IN_GROUP.fullmatch(item[0]))
    return digest(shared, config.publication)


def shared_url(cursors: Sequence[Cursor[PostgresConfig]]) -> str:
    """The url for a group's connections, so that no source gets less TLS than it asks for."""

    def strictness(url: str) -> int:
        given = libpq.parameters(url)
        default = "verify-full" if given.get("sslrootcert") == "system" else "prefer"
        mode = given.get("sslmode", default)
        return _TLS_MODES.index(mode) if mode in _TLS_MODES else len(_TLS_MODES)  # libpq refuses it

    return max((cursor.config.url for cursor in cursors), key=strictness)


async def failing_urls(urls: Collection[str]) -> dict[str, str]:
    """Why each URL that cannot connect does not. A lone one is not tried, as there is no choice."""
    failures = await asyncio.gather(*map(failure_to_connect, urls if len(urls) > 1 else ()))
    return {url: failure for url, failure in zip(urls, failures, strict=False) if failure}


async def failure_to_connect(url: str) -> str | None:
    try:
        async with libpq.connect(url):
            return None
    except SourceError as error:
        return str(error)


def own_name(config: PostgresConfig, stack: str) -> str:
    """The name of a group's slot and publication. It is unique, because slots are cluster-wide."""
    readable = re.sub(r"[^a-z0-9]+", "_", stack.lower())[:24]
    return f"fireclear_{readable}_{digest(stack, group(config))}"


def lsn_from(text: str) -> Lsn:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(lsn: Lsn) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


@asynccontextmanager
async def connect(url: str, replication: bool = False) -> AsyncIterator[Connection]:
    async with libpq.connect(url, replication="database" if replication else None) as connection:
        await run(connection, _SETTINGS)
        yield connection


@asynccontextmanager
async def answer_timeout() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            yield
    except TimeoutError:
        raise SourceError(f"the server did not answer within {SILENCE_SECONDS} s") from None


async def run(connection: Connection, statement: str, **values: Any) -> list[list[str]]:
    """Run a statement of ours, with each `{name}` filled in as a literal or an Identifier."""
    async with answer_timeout():
        return await libpq.query(connection, SQL(statement).format(**values).as_bytes(connection))


async def select(connection: Connection, kind: type[T], query: str, **values: Any) -> list[T]:
    rows = await run(connection, f"SELECT row_to_json(found) FROM ({query}) found", **values)
    # An oid comes as a string.
    return [msgspec.json.decode(row, type=kind, strict=False) for [row] in rows]


def check_version(connection: Connection) -> None:
    if connection.info.server_version < OLDEST_VERSION * 10_000:
        raise SourceError(f"a postgres source needs PostgreSQL {OLDEST_VERSION} or later")


async def check(connection: Connection, url: str) -> str:
    """Refuse a server that is not ready. Return its system id and timeline, which scope an Lsn."""
    check_version(connection)
    [found] = await select(connection, _Server, _SERVER)
    if problems := _problems(found):
        raise SourceError(" Also, ".join(problems))
    async with connect(url, replication=True) as replication:
        [[system, timeline, *_]] = await run(replication, "IDENTIFY_SYSTEM")
    return f"{system}/{timeline}"


def _problems(server: _Server) -> list[str]:
    if server.standby:
        return ["the server is a standby; give the url of the primary."]
    problems = []
    if server.wal_level != "logical":
        fix = (
            "set rds.logical_replication = 1 in the parameter group, and reboot."
            if server.rds
            else "restart the server after: ALTER SYSTEM SET wal_level = logical;"
        )
        problems.append(f"wal_level is {server.wal_level}, not logical; {fix}")
    if not server.replicates:
        fix = "GRANT rds_replication TO {};" if server.rds else "ALTER ROLE {} REPLICATION;"
        problems.append(f"the user may not replicate; run: {fix.format(server.role)}")
    if {"*", server.application.lower()} & set(
        re.findall(r"[^\s,()\"]+", server.synchronous.lower())
    ):
        problems.append(
            "synchronous_standby_names matches fireclear, so commits could wait for it; "
            "run: ALTER SYSTEM SET synchronous_standby_names = '<the standbys, by name>'; "
            "SELECT pg_reload_conf();"
        )
    return problems
