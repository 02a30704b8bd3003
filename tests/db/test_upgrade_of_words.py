"""What becomes of stored words, in a database whose locale knows no letters but ASCII."""

import pytest

from youfeed.db.database import open_database
from youfeed.db.schema import open_migration
from youfeed.feeds import catalogue
from youfeed.settings import Settings

RELEASED_ROWS = """
    INSERT INTO feeds (id, url, host, title)
    VALUES (100, 'https://a.test/', 'a.test', 'Ведомости');
    INSERT INTO poll_states (feed_id, is_followed) VALUES (100, false);
    INSERT INTO entries (
        feed_id, first_seen_at, published_at, title, summary, backlog,
        change_id, fingerprint, content_key, words
    )
    SELECT 100, now() - seen::interval, now() - published::interval, title, summary, backlog,
           0, 0, 0, strip(to_tsvector('italian', concat_ws(' ', title, summary)))
    FROM (VALUES
        ('9 days', '9 days', 'First', 'Elezioni: la Casa Bianca e l''AI', NULL),
        ('1 day', '1 day', 'New', 'Serie A in casa, bianca la maglia', NULL),
        ('1 day', '4 days', 'Old', NULL, NULL),
        ('9 days', '9 days', 'Known', NULL, false)
    ) AS given (seen, published, title, summary, backlog);
    UPDATE entries SET url = 'https://roma.a.test/1', categories = '{Città}' WHERE title = 'Old';
    INSERT INTO alerts (made_in, user_id, q) VALUES (0, 'ada', 'elezioni città OR AI');
"""


@pytest.fixture
async def environment(environment, postgres, new_database):
    await postgres.execute(
        "CREATE DATABASE plain TEMPLATE template0 LOCALE_PROVIDER libc LOCALE 'C' ENCODING UTF8"
    )
    url = await new_database("plain")
    await postgres.execute("DROP DATABASE plain")
    async with (
        open_database(Settings(database_url=url), migrate=False) as db,
        open_migration(db.connector) as migration,
    ):
        await migration.upgrade("0014")
        await migration.connection.execute(RELEASED_ROWS)
    return environment | {"YOUFEED_DATABASE_URL": url}


async def test_stored_entries_and_alerts_get_their_words(app):
    finds = {
        "elezione": ["First"],
        '"casa bianca"': ["First", "New"],
        '"la casa"': ["First"],
        "AI": ["First"],
        "Serie A": ["New"],
        "site:a.test category:citta": ["Old"],
    }
    assert {q: await app.titles(search=q) for q in finds} == finds
    backlog = {entry["title"]: entry["backlog"] for entry in await app.entries()}
    assert backlog == {"First": True, "New": False, "Old": True, "Known": False}
    keys = await app.db.fetch("SELECT stem, other_stem FROM alert_keys ORDER BY stem")
    assert list(map(tuple, keys)) == [("AI", ""), ("elezion", "citt")]


async def test_the_search_of_feeds_ignores_case_in_any_alphabet(app):
    assert await app.db.value("SELECT lower('Ж')") == "Ж"
    await app.db.execute(
        """
        INSERT INTO feeds (id, url, host, title) VALUES
            (101, 'https://b.test/', 'b.test', 'Ο Κόσμος'),
            (102, 'https://c.test/', 'c.test', 'ŁÓDŹ, GROẞE Città');
        """
    )
    await app.db.execute(
        "INSERT INTO poll_states (feed_id, is_followed) VALUES (101, false), (102, false)"
    )
    for feed_id, typed in (
        *((100, "ВЕДОМОСТИ"), (100, "ведом"), (101, "ΚΟΣΜΟΣ"), (101, "ο κοσμος")),
        (102, "lodz große CITTÀ"),
    ):
        await catalogue.set_listed(app.db, feed_id, True)
        assert [feed["id"] for feed in await app.feeds(search=typed)] == [feed_id]
        found, _ = await catalogue.search_catalogue(app.db, typed, 10)
        assert [feed.id for feed in found] == [feed_id]
