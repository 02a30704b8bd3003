import asyncio
from difflib import unified_diff
from importlib.resources import files

import asyncpg
import pytest
from alembic.script import ScriptDirectory

from youfeed.db import schema
from youfeed.db.database import open_database
from youfeed.errors import DatabaseUnavailable
from youfeed.settings import Settings

# A line for each thing in the schema, with a table's columns in their order.
CATALOGUE = """
    WITH relations AS (
        SELECT * FROM pg_class WHERE relnamespace = 'public'::regnamespace
          AND relname !~ '^(alembic_version|youfeed_objects)'
    )
    SELECT concat_ws(' ', name || ':', definition) FROM (
        SELECT relname::text, 0::bigint, concat_ws(
            ' ', 'relation', relkind, relpersistence, reloptions, pg_get_partkeydef(oid),
            pg_get_expr(relpartbound, oid), pg_get_viewdef(oid), pg_get_indexdef(oid)
        ) FROM relations
        UNION ALL
        SELECT relname, row_number() OVER (PARTITION BY relname ORDER BY attnum), concat_ws(
            ' ', attname, format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation,
            CASE WHEN attnotnull THEN 'NOT NULL' END, attidentity, attgenerated,
            pg_get_expr(adbin, adrelid)
        ) FROM relations r JOIN pg_attribute ON attrelid = r.oid
        LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT relname, 1000, conname || ' ' || pg_get_constraintdef(c.oid)
        FROM relations r JOIN pg_constraint c ON conrelid = r.oid WHERE contype <> 'n'
        UNION ALL
        SELECT tgname, 0, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
        UNION ALL
        SELECT proname, 0, pg_get_functiondef(oid) FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace
    ) AS things (name, place, definition) ORDER BY name, place, definition
"""


async def test_schema_sql_is_what_the_migrations_make(app, new_database):
    def lines(rows):
        return [" ".join(row[0].split()) for row in rows]

    connection = await asyncpg.connect(await new_database("template0"))
    try:
        await connection.execute(files("youfeed.db").joinpath("schema.sql").read_text("utf-8"))
        await connection.execute("SET timezone = 'UTC'")
        written = lines(await connection.fetch(CATALOGUE))
    finally:
        await connection.close()
    migrated = lines(await app.db.fetch(CATALOGUE))
    assert "feeds: id bigint NOT NULL d" in migrated
    if written != migrated:
        difference = unified_diff(written, migrated, "schema.sql", "migrations", n=1, lineterm="")
        pytest.fail("\n".join(difference), pytrace=False)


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
