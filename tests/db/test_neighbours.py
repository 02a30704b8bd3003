"""A database that we share with other programs."""

import pytest

from youfeed.db import schema
from youfeed.db.database import open_database
from youfeed.db.schema import HEAD, open_migration
from youfeed.errors import DatabaseUnavailable
from youfeed.settings import Settings

VERSIONS = "CREATE TABLE alembic_version (version_num varchar(32) PRIMARY KEY);"


@pytest.fixture
async def settings(new_database):
    return Settings(database_url=await new_database("template0"))


@pytest.fixture
async def db(settings):
    async with open_database(settings, migrate=False) as db:
        yield db


async def migrate(settings):
    async with open_database(settings):
        pass


async def test_all_that_the_migrations_make_is_known_as_ours_and_nothing_else(db, settings):
    await db.execute("CREATE TABLE recipes (id serial)")
    await migrate(settings)
    inventory = await db.run(schema.take_inventory)
    assert [found.name for found in inventory.foreign] == ["recipes", "recipes_id_seq"]


@pytest.mark.parametrize(
    ("theirs", "name"),
    [
        ("CREATE TABLE feeds (text text)", "feeds"),
        (VERSIONS, "alembic_version"),
        *(
            (f"{VERSIONS} INSERT INTO alembic_version VALUES ('{version}')", "alembic_version")
            for version in sorted({"0001", HEAD, "ae1027a6acf"})
        ),
    ],
)
async def test_an_object_in_the_way_is_named_and_nothing_changes(db, settings, theirs, name):
    await db.execute(theirs)
    before = await db.run(schema.take_inventory)
    with pytest.raises(DatabaseUnavailable, match=f"{name}.*nothing was changed"):
        await migrate(settings)
    assert await db.run(schema.take_inventory) == before


async def test_a_schema_of_our_own_avoids_the_clash(db, settings):
    await db.execute(f"{VERSIONS} CREATE TABLE feeds (text text); CREATE SCHEMA youfeed")
    await migrate(settings)
    assert await db.value("SELECT version_num FROM youfeed.alembic_version") == HEAD
    assert await db.value("SELECT count(*) FROM public.alembic_version") == 0


@pytest.mark.parametrize(
    "slip", ["DROP TABLE recipes", "ALTER TABLE recipes RENAME TO r", "DELETE FROM recipes"]
)
async def test_a_migration_that_touches_anothers_table_is_undone(db, slip):
    await db.execute("CREATE TABLE recipes AS SELECT 1")
    with pytest.raises(DatabaseUnavailable, match=r"table public\.recipes is not youfeed's"):
        async with open_migration(db.connector) as migration:
            await migration.connection.execute(slip)
            await migration.upgrade()
    assert await db.value("SELECT count(*) FROM recipes") == 1
