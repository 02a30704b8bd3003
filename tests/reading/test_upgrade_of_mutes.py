"""Mutes that were stored while one could only exclude."""

import pytest

from youfeed.db.database import open_database
from youfeed.db.schema import open_migration
from youfeed.reading import selections
from youfeed.settings import Settings

STORED = {
    "ada": ["-calcio", '"serie a" -vino', 'vino OR -"a OR b" OR "x OR y"'],
    "bea": ["-calcio OR -tennis"],
}


@pytest.fixture
async def environment(environment, new_database):
    url = await new_database("template0")
    async with (
        open_database(Settings(database_url=url), migrate=False) as db,
        open_migration(db.connector) as migration,
    ):
        await migration.upgrade("0014")
        for row in STORED.items():
            await migration.connection.execute("INSERT INTO mutes VALUES ($1, $2)", *row)
    return environment | {"YOUFEED_DATABASE_URL": url}


async def test_only_what_names_something_to_hide_is_kept(app):
    kept = await selections.mutes_by_user(app.db, list(STORED))
    assert kept == {"ada": ['"serie a" -vino', 'vino OR "x OR y"']}
