"""Whether the schema is up to date, and which tables, views, sequences and functions are ours.

A name proves nothing, as another program may have a `feeds` or an `alembic_version` too. So the
table `youfeed_objects` lists what our migrations have made, and is written along with them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import asyncpg

from youfeed.db.connector import Connection, Connector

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


LEDGER = "youfeed_objects"
# Schema 0001 was released without that table, and is known by having all of these.
FIRST_TABLES = frozenset(
    "alembic_version feeds old_urls old_ids subscriptions polls websub entries changes hosts holds "
    "turns robots requests locks notes tallies processes".split()
) | {f"requests_{day}" for day in range(16)}
_FIRST_OBJECTS = {("table", name) for name in FIRST_TABLES} | {
    ("view", "feed_states"),
    *(("sequence", f"{table}_id_seq") for table in ("feeds", "entries", "changes")),
    ("sequence", "change_numbers"),
    ("function", "note_feed_change()"),
    ("function", "review_websub()"),
    ("function", "with_parents(text)"),
}
_CATALOGUE = """
    SELECT o.oid, kind, quote_ident(nspname), name,
           coalesce(o.writer = pg_current_xact_id_if_assigned()::xid, false)
    FROM (
        SELECT oid, xmin, relnamespace, quote_ident(relname),
               CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view'
                            WHEN 'S' THEN 'sequence' WHEN 'c' THEN 'type' ELSE 'table' END
        FROM pg_class WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S', 'c')
        UNION ALL
        SELECT oid, xmin, pronamespace,
               format('%I(%s)', proname, oidvectortypes(proargtypes)), 'function'
        FROM pg_proc
        UNION ALL
        SELECT oid, xmin, typnamespace, quote_ident(typname), 'type'
        FROM pg_type WHERE typtype IN ('e', 'd')
    ) AS o (oid, writer, namespace, name, kind)
    JOIN pg_namespace n ON n.oid = namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
    ORDER BY name
"""


@dataclass(frozen=True)
class Object:
    """Names are quoted for SQL where they need it."""

    oid: int
    kind: str
    schema: str
    name: str
    is_written_by_this_transaction: bool

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"

    def __str__(self) -> str:
        return f"{self.kind} {self.full_name}"


@dataclass(frozen=True)
class Inventory:
    # Where our objects are, or would be made. None if the search path holds no schema.
    schema: str | None
    ours: list[Object]
    foreign: list[Object]

    def named(self, kind: str) -> list[str]:
        return [found.name for found in self.ours if found.kind == kind]


async def take_inventory(connection: Connection) -> Inventory:
    schema = await connection.fetchval(
        f"""
        SELECT coalesce(
            (SELECT relnamespace::regnamespace::text FROM pg_class
             WHERE oid = coalesce(to_regclass('{LEDGER}'), to_regclass('feed_states'))),
            quote_ident(current_schema())
        )
        """
    )
    everything = await _catalogue(connection)
    present = {(found.kind, found.name) for found in everything if found.schema == schema}
    if ("table", LEDGER) in present:
        rows = await connection.fetch(f"SELECT kind, name FROM {schema}.{LEDGER}")
        listed = {(kind, name) for kind, name in rows}
    else:
        listed = _FIRST_OBJECTS if present >= _FIRST_OBJECTS else set()
    inventory = Inventory(schema, [], [])
    for found in everything:
        is_ours = found.schema == schema and (found.kind, found.name) in listed
        (inventory.ours if is_ours else inventory.foreign).append(found)
    return inventory


async def touched(connection: Connection, objects: list[Object]) -> list[Object]:
    """Those that this transaction has dropped, altered or written to."""
    rows = await connection.fetch(
        "SELECT coalesce(relation, objid) FROM pg_locks "
        "WHERE pid = pg_backend_pid() AND mode <> 'AccessShareLock' AND locktype <> 'advisory'"
    )
    oids = {row[0] for row in rows}
    oids |= {o.oid for o in await _catalogue(connection) if o.is_written_by_this_transaction}
    return [found for found in objects if found.oid in oids]


async def record(connection: Connection, before: Inventory) -> Inventory:
    """Lists what is left of ours, under its present name, and what this transaction has made."""
    await connection.execute(
        f"CREATE TABLE IF NOT EXISTS {LEDGER} (kind text, name text, PRIMARY KEY (kind, name));"
        f"DELETE FROM {LEDGER}"
    )
    kept = {found.oid for found in before.ours}
    ours = [
        found
        for found in await _catalogue(connection)
        if found.oid in kept or found.is_written_by_this_transaction
    ]
    rows = [(found.kind, found.name) for found in ours]
    await connection.executemany(f"INSERT INTO {LEDGER} VALUES ($1, $2)", rows)
    return Inventory(before.schema, ours, before.foreign)


async def _catalogue(connection: Connection) -> list[Object]:
    return [Object(*row) for row in await connection.fetch(_CATALOGUE)]
