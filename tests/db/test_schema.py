import asyncio

import pytest
from alembic.script import ScriptDirectory

from youfeed.db import schema
from youfeed.db.database import open_database
from youfeed.errors import DatabaseUnavailable
from youfeed.settings import Settings


def test_the_quick_check_knows_the_latest_migration():
    assert ScriptDirectory.from_config(schema.alembic_config()).get_heads() == [schema.HEAD]


async def test_an_empty_database_is_migrated_once_by_many_at_a_time(new_database):
    settings = Settings(database_url=await new_database("template0"))

    async def count_feeds():
        async with open_database(settings) as db:
            return await db.value("SELECT count(*) FROM feeds")

    assert await asyncio.gather(*(count_feeds() for _ in range(4))) == [0] * 4


async def test_a_newer_schema_is_left_alone(app, make_app):
    await app.db.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(DatabaseUnavailable, match="newer youfeed"):
        await make_app()
