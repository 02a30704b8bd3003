"""A page that was waiting before messages had a limit."""

import base64
import json

import pytest

from youfeed.db.database import open_database
from youfeed.db.schema import open_migration
from youfeed.entries.changes import Cursor
from youfeed.feeds import stream
from youfeed.settings import Settings

SECRET = "whsec_" + base64.b64encode(b"s" * 32).decode()
END = stream.as_text(Cursor(1, 0))
ENTRIES = [
    {"id": n, "feed_id": 1, "title": f"n{n}", "summary": "λ" * 700, "url": None}
    | {"image_url": None, "enclosures": []}
    for n in range(1, 101)
]


@pytest.fixture
async def environment(environment, new_database, receiver):
    url, receiver.secret = await new_database("template0"), SECRET
    page = {"entries": ENTRIES, "deleted": [777], "feeds": [], "next_cursor": END}
    async with (
        open_database(Settings(database_url=url), migrate=False) as db,
        open_migration(db.connector) as migration,
    ):
        await migration.upgrade("0014")
        await migration.connection.execute(
            f"""
            INSERT INTO feeds (id, url, host) VALUES (1, 'https://a.test/', 'a.test');
            INSERT INTO poll_states (feed_id, is_followed) VALUES (1, false);
            INSERT INTO entries (
                id, feed_id, first_seen_at, published_at, change_id, fingerprint, content_key, words
            ) SELECT n, 1, now(), now(), 0, 0, 0, '' FROM generate_series(1, 100) AS n;
            INSERT INTO webhooks (url, events, secret, made_in, number, "offset")
            VALUES ('{receiver.site.url("/hook")}', '{{changes}}', '{SECRET}', 0, 1, 0);
            INSERT INTO outbox (webhook_id, event, since, body)
            VALUES (1, 'changes', now(), '{json.dumps({"type": "changes", "data": page})}');
            """
        )
    return environment | {"YOUFEED_DATABASE_URL": url}


async def test_a_large_page_that_waits_is_sent_in_parts(app, receiver):
    await app.services.sender().send_once()
    pages = [message["data"] for message in receiver.messages()][:4]
    assert max(len(seen.body) for seen in receiver.site.seen) <= 65_536
    assert [entry for page in pages for entry in page["entries"]] == ENTRIES
    assert pages[-1]["deleted"] == [777]
    assert [page["next_cursor"] for page in pages] == [stream.as_text(Cursor(0, 0))] * 3 + [END]
