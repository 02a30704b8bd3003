import subprocess
from pathlib import Path

import pytest

from tests.support.sites import rss
from youfeed.db import backup
from youfeed.db.database import open_database
from youfeed.db.embedded.layout import programs
from youfeed.errors import YoufeedError
from youfeed.settings import Settings

RELEASED = Path(__file__).with_name("backups") / "shared-database.dump"
SHAPE = """
    SELECT array_agg(line ORDER BY line) FROM (
        SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
        UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
        UNION ALL SELECT tgname || tgenabled::text FROM pg_trigger WHERE NOT tgisinternal
    ) AS lines (line)
"""


async def restore(url, path=RELEASED):
    async with open_database(Settings(database_url=url), migrate=False) as db:
        await backup.restore(db, path)


def test_a_backup_over_tls_holds_ours_alone_and_restores_under_another_role(
    youfeed, site, hosted, tenant, tmp_path
):
    hosted.sql("CREATE EXTENSION pg_stat_statements", database=tenant)
    hosted.sql(
        f"CREATE SCHEMA {tenant}", "CREATE TABLE recipes (id serial)", database=tenant, role=tenant
    )
    source, target = (
        hosted.url(name, f"sslmode=verify-full&sslrootcert={hosted.root_certificate}")
        for name in (tenant, hosted.new_database())
    )
    site["/feed.xml"] = rss("a", "però \\. b")
    youfeed("add", site.url(), database_url=source)
    youfeed("block", "gone.test", database_url=source)
    youfeed("backup", "dump", database_url=source)
    listed = subprocess.check_output(
        [programs() / "pg_restore", "-l", tmp_path / "dump"], text=True
    )
    assert "feeds" in listed and "recipes" not in listed and "pg_stat" not in listed

    youfeed("restore", "dump", database_url=target)
    for listing in ("feeds", "entries", "hosts"):
        original = youfeed.json(listing, database_url=source)
        assert original and youfeed.json(listing, database_url=target) == original


async def test_a_released_backup_of_a_shared_database_restores_ours_alone(youfeed, hosted, tenant):
    await restore(url := hosted.url(tenant))
    assert [host["host"] for host in youfeed.json("hosts", database_url=url)] == ["gone.test"]
    assert len(youfeed.json("entries", database_url=url)) == 2
    theirs = "SELECT FROM pg_class WHERE relname IN ('recipes', 'pg_stat_statements')"
    assert hosted.sql(f"SELECT EXISTS ({theirs})", database=tenant) == "f"


async def test_a_restore_leaves_the_schema_as_the_migrations_make_it(new_database):
    async with open_database(Settings(database_url=(url := await new_database()))) as db:
        before = await db.value(SHAPE)
        await restore(url)
        assert await db.value(SHAPE) == before
        assert await db.value("SELECT nextval('entries_id_seq') > max(id) FROM entries")


@pytest.mark.parametrize(
    ("template", "name", "definition"),
    [
        ("template0", "notes", "TABLE notes AS SELECT 'theirs'"),
        ("template0", "feeds", "TABLE feeds AS SELECT 'theirs'"),
        ("template0", "alembic_version", "TABLE alembic_version AS SELECT 'theirs'"),
        ("migrated", "report", "VIEW report AS SELECT 'theirs', count(*) FROM feeds"),
    ],
)
async def test_a_restore_names_what_is_in_its_way_and_keeps_it(
    new_database, template, name, definition
):
    url = await new_database(template)
    async with open_database(Settings(database_url=url), migrate=False) as db:
        await db.execute(f"CREATE {definition}")
        with pytest.raises(YoufeedError, match=f"{name}.*nothing was changed"):
            await restore(url)
        assert await db.value(f"SELECT * FROM {name}") == "theirs"


async def test_a_backup_of_a_newer_youfeed_or_another_file_is_refused(new_database, tmp_path):
    async with open_database(Settings(database_url=await new_database())) as db:
        await db.execute("UPDATE alembic_version SET version_num = '9999'")
        await backup.dump(db, tmp_path / "newer")
    with pytest.raises(YoufeedError, match="9999 is from a newer youfeed"):
        await restore(await new_database(), tmp_path / "newer")
    with pytest.raises(YoufeedError, match=r"changed nothing.*not appear to be a valid"):
        await restore(await new_database(), Path(__file__))
