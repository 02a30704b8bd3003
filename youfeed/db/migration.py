"""One transaction that changes the schema, and commits only if it touched nothing of others'."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from youfeed.db import schema
from youfeed.db.connector import Connection, Connector
from youfeed.db.schema import LOCK, alembic_config
from youfeed.db.trouble import describe, explain
from youfeed.errors import DatabaseUnavailable, YoufeedError

_WAY_OUT = "give youfeed a database or a schema of its own"


class Migration:
    def __init__(
        self, alembic: AsyncConnection, connection: Connection, inventory: schema.Inventory
    ) -> None:
        self.connection = connection
        self.inventory = inventory
        self._alembic = alembic

    async def upgrade(self, revision: str = "head") -> None:
        def run(connection: Any) -> None:
            config = alembic_config()
            config.attributes["connection"] = connection
            command.upgrade(config, revision)

        if self.inventory.ours:
            version = await self.connection.fetchval("SELECT version_num FROM alembic_version")
            if not is_known(version):
                raise DatabaseUnavailable(
                    f"The database has schema {version}, from a newer youfeed: upgrade youfeed."
                )
        await self._alembic.run_sync(run)
        await self._refuse_if_others_are_touched()
        self.inventory = await schema.record(self.connection, self.inventory)

    async def drop_ours(self) -> None:
        # Tables first, as they take their own sequences with them.
        for found in sorted(self.inventory.ours, key=lambda found: found.kind != "table"):
            await self.connection.execute(f"DROP {found.kind} IF EXISTS {found.full_name} CASCADE")
        await self._refuse_if_others_are_touched()
        self.inventory.ours.clear()

    async def _refuse_if_others_are_touched(self) -> None:
        if touched := await schema.touched(self.connection, self.inventory.foreign):
            raise _in_the_way(touched[0])


@asynccontextmanager
async def open_migration(connector: Connector) -> AsyncIterator[Migration]:
    """Waits for any other process's migration to end."""
    connection = await connector.connect_for_long_work()

    async def connect() -> Connection:
        return connection

    engine = create_async_engine("postgresql+asyncpg://", async_creator=connect, poolclass=NullPool)
    try:
        await _check_server(connection)
        async with engine.begin() as alembic:
            await alembic.exec_driver_sql(f"SELECT pg_advisory_xact_lock({LOCK})")
            yield Migration(alembic, connection, await _enter_our_schema(connection))
    except (DBAPIError, asyncpg.PostgresError) as error:
        raise _failure(error) from None
    finally:
        connection.terminate()


def is_known(revision: str) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config()).walk_revisions()
    return any(script.revision == revision for script in scripts)


async def _check_server(connection: Connection) -> None:
    if connection.get_server_version().major < 14:
        raise DatabaseUnavailable("This PostgreSQL is too old: use version 14 or newer.")
    if await connection.fetchval("SHOW server_encoding") != "UTF8":
        raise DatabaseUnavailable(
            "The database cannot hold all text: create it with ENCODING UTF8."
        )


async def _enter_our_schema(connection: Connection) -> schema.Inventory:
    inventory = await schema.take_inventory(connection)
    if not inventory.schema:
        raise DatabaseUnavailable(f"No schema of our role's search_path exists: {_WAY_OUT}.")
    await connection.execute(f"SET LOCAL search_path = {inventory.schema}")
    for found in inventory.foreign:
        # Alembic would take it for ours, and go by the other program's version.
        if found.full_name == f"{inventory.schema}.alembic_version":
            raise _in_the_way(found)
    return inventory


def _in_the_way(found: schema.Object) -> DatabaseUnavailable:
    return DatabaseUnavailable(
        f"The {found} is not youfeed's and is in the way, so nothing was changed: {_WAY_OUT}."
    )


def _failure(error: BaseException) -> YoufeedError:
    if isinstance(error, DBAPIError) and error.orig:
        error = error.orig.__cause__ or error.orig
    # Of an object that cannot be dropped, only the detail names what depends on it.
    if isinstance(error, asyncpg.DependentObjectsStillExistError):
        cause = describe(Exception(error.as_dict().get("detail")))
    else:
        cause = describe(error)
    return explain(error) or DatabaseUnavailable(
        f"The schema cannot be migrated ({cause}), and nothing was changed: {_WAY_OUT}."
    )
