"""Migrates the schema on first use. Alembic takes a second to import, so the check is ours."""

from pathlib import Path
from typing import TYPE_CHECKING

import asyncpg

from youfeed.db.connector import Connection, Connector
from youfeed.db.objects import LEDGER

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0022"

# The key of the advisory lock that a migration holds.
LOCK = "hashtext('youfeed migrations')"


async def bring_up_to_date(connector: Connector, connection: Connection) -> None:
    if not await _is_up_to_date(connection):
        from youfeed.db.migration import open_migration

        async with open_migration(connector) as migration:
            await migration.upgrade()


def alembic_config() -> "Config":
    from alembic.config import Config

    installed = Path(__file__).parent / "migrations"
    folder = installed if installed.exists() else Path(__file__).parents[2] / "alembic"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


async def _is_up_to_date(connection: Connection) -> bool:
    try:
        # Without the ledger beside it, the version may be another program's.
        version = await connection.fetchval(f"SELECT version_num FROM alembic_version, {LEDGER}")
    except asyncpg.SyntaxOrAccessError:
        return False
    return bool(version == HEAD)
