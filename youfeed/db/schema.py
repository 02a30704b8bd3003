"""Migrates the schema on first use. Alembic takes a second to import, so the check is ours."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import asyncpg

from youfeed.errors import DatabaseUnavailable

if TYPE_CHECKING:
    from alembic.config import Config

    from youfeed.db.database import Connection

HEAD = "0002"
_LOCK = "hashtext('youfeed migrations')"


async def bring_up_to_date(
    connect: "Callable[[], Awaitable[Connection]]", connection: "Connection"
) -> None:
    if await _version(connection) == HEAD:
        return
    if connection.get_server_version().major < 14:
        raise DatabaseUnavailable("This PostgreSQL is too old: use version 14 or newer.")
    if await connection.fetchval("SHOW server_encoding") != "UTF8":
        raise DatabaseUnavailable(
            "The database cannot hold all text: create it with ENCODING UTF8."
        )
    # Asked again and again, as another process's migration may outlast a statement's time limit.
    while not await connection.fetchval(f"SELECT pg_try_advisory_lock({_LOCK})"):
        await asyncio.sleep(0.05)
    try:
        if (version := await _version(connection)) != HEAD:
            await _migrate(connect, version)
    finally:
        await connection.execute(f"SELECT pg_advisory_unlock({_LOCK})")


def alembic_config() -> "Config":
    from alembic.config import Config

    installed = Path(__file__).parent / "migrations"
    folder = installed if installed.exists() else Path(__file__).parents[2] / "alembic"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


async def _version(connection: "Connection") -> str | None:
    try:
        version: str | None = await connection.fetchval("SELECT version_num FROM alembic_version")
    except asyncpg.UndefinedTableError:
        return None
    return version


async def _migrate(connect: "Callable[[], Awaitable[Connection]]", version: str | None) -> None:
    from alembic import command
    from alembic.script import ScriptDirectory
    from sqlalchemy import NullPool
    from sqlalchemy.exc import DBAPIError
    from sqlalchemy.ext.asyncio import create_async_engine

    config = alembic_config()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if version is not None and version not in known:
        raise DatabaseUnavailable(
            f"The database has schema {version}, from a newer youfeed or another program: "
            "upgrade youfeed, or give it a database of its own."
        )

    def upgrade(connection: Any) -> None:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")

    engine = create_async_engine("postgresql+asyncpg://", async_creator=connect, poolclass=NullPool)
    try:
        async with engine.begin() as connection:
            await connection.run_sync(upgrade)
    except DBAPIError as error:
        cause = str(error.orig).rpartition(">: ")[2].partition("\n")[0]
        raise DatabaseUnavailable(
            f"The schema cannot be migrated ({cause}), and nothing was changed: "
            "give youfeed a database that it owns."
        ) from None
