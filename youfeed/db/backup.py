"""Backup and restore.

A backup is a pg_dump archive. A restore takes only the rows from it, and lets our own migrations
make the tables, so neither the role nor the schema that it came from matters.
"""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import asyncpg

from youfeed.db import objects, relay, schema
from youfeed.db.archive import Archive, BadArchive, Position, complaint
from youfeed.db.database import Connection, Database
from youfeed.db.embedded.layout import programs
from youfeed.db.migration import Migration, is_known, open_migration
from youfeed.db.trouble import OUTAGES, describe
from youfeed.errors import YoufeedError

_NOT_OURS = ("privileges", "large-objects", "publications", "subscriptions", "tablespaces")
# For each foreign key, index and trigger of the tables: how to lift it, and how to put it back.
_CHECKS = """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                  conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND conrelid = ANY($1::oid[])
    UNION ALL
    SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indisunique IS FALSE AND NOT indisexclusion AND relkind = 'i' AND NOT relispartition
      AND indrelid = ANY($1::oid[])
    UNION ALL
    SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname),
           format('ALTER TABLE %s ENABLE TRIGGER %I', tgrelid::regclass, tgname)
    FROM pg_trigger WHERE NOT tgisinternal AND tgenabled = 'O' AND tgrelid = ANY($1::oid[])
"""


async def dump(db: Database, path: Path) -> None:
    """A consistent snapshot, taken while the service runs. The file appears only when whole."""
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise YoufeedError(f"{path} cannot be written: name a file in a folder of your own.")
    if not (await db.run(objects.take_inventory)).ours:
        await db.run(lambda connection: schema.bring_up_to_date(db.connector, connection))
    with tempfile.NamedTemporaryFile(
        prefix=f".{path.name}-", dir=path.parent, delete=False
    ) as file:
        partial = Path(file.name)
    try:
        await _run_pg_dump(db, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


async def restore(db: Database, path: Path) -> None:
    """Into a database with no feeds and no opt-outs, in one transaction."""
    try:
        with _readable_again(path) as file:
            archive = Archive(file)
            if not is_known(revision := archive.revision()):
                raise BadArchive(f"its schema {revision} is from a newer youfeed, so upgrade first")
            async with open_migration(db.connector) as migration:
                await _refuse_if_in_use(migration)
                await migration.drop_ours()
                await migration.upgrade(revision)
                await _load(migration, archive)
                await migration.upgrade()
                await _analyze(migration)
    except BadArchive as error:
        raise YoufeedError(f"The restore failed and changed nothing: {error}.") from None


async def _run_pg_dump(db: Database, path: Path) -> None:
    connection = await db.connector.connect_for_long_work()
    try:
        # No migration may change the list of our objects before they are dumped.
        await connection.execute(f"SELECT pg_advisory_lock_shared({schema.LOCK})")
        inventory = await objects.take_inventory(connection)
        options = ["--format=custom", f"--file={path}", *(f"--no-{part}" for part in _NOT_OURS)]
        if inventory.foreign:  # pg_dump can pick no functions, but a restore makes them anyway.
            relations = (o for o in inventory.ours if o.kind not in ("function", "type"))
            options += [f"--table={relation.full_name}" for relation in relations]
        async with relay.lend(connection) as environment:
            process = await asyncio.create_subprocess_exec(
                programs() / "pg_dump", *options, env=environment, stderr=asyncio.subprocess.PIPE
            )
            _, errors = await process.communicate()
    finally:
        connection.terminate()
    if process.returncode:
        raise YoufeedError(f"The backup failed: {complaint(errors)}.")


@contextmanager
def _readable_again(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
        return
    with path.open("rb") as pipe, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


async def _refuse_if_in_use(migration: Migration) -> None:
    if not migration.inventory.ours:
        return
    await migration.connection.execute("LOCK feeds, holds IN SHARE MODE")
    if await migration.connection.fetchval(
        "SELECT EXISTS (SELECT FROM feeds) OR EXISTS (SELECT FROM holds)"
    ):
        raise YoufeedError(
            "This database is in use, and a restore would overwrite it: point YOUFEED_DATA_DIR "
            "or YOUFEED_DATABASE_URL at an empty one."
        )


async def _load(migration: Migration, archive: Archive) -> None:
    connection, inventory = migration.connection, migration.inventory
    tables = set(inventory.named("table")) - {objects.LEDGER}
    partitioned = await connection.fetch(
        "SELECT partrelid::regclass::text FROM pg_partitioned_table"
    )
    awaited = tables.difference(row[0] for row in partitioned) | {*inventory.named("sequence")}
    try:
        await connection.execute(f"TRUNCATE {', '.join(tables)}")  # Of the migrations' own rows.
        async with _checks_lifted(connection, inventory):
            for item in archive.read():
                if item[0] not in awaited:
                    continue
                awaited.remove(item[0])
                if isinstance(item, Position):
                    await connection.execute("SELECT setval($1::text, $2, $3)", *item)
                else:
                    await connection.copy_to_table(
                        item.table.strip('"'), columns=item.columns, source=_stream(item.chunks)
                    )
    except (*OUTAGES, asyncpg.PostgresError) as error:
        raise BadArchive(describe(error)) from None
    if awaited:
        raise BadArchive(f"the file lacks {min(awaited)}")
    await _analyze(migration)  # For the plans of the migrations that follow.


@asynccontextmanager
async def _checks_lifted(
    connection: Connection, inventory: objects.Inventory
) -> AsyncIterator[None]:
    """Tables come in any order, and an index is built much faster over rows that are all there."""
    checks = await connection.fetch(_CHECKS, [found.oid for found in inventory.ours])
    for lift, _ in checks:
        await connection.execute(lift)
    yield
    for _, put_back in checks:
        await connection.execute(put_back)


async def _stream(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk


async def _analyze(migration: Migration) -> None:
    await migration.connection.execute(f"ANALYZE {', '.join(migration.inventory.named('table'))}")
