"""Who follows what. `feeds.followers` changes in the same transaction as the subscriptions."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from youfeed.db.database import Connection, Database, as_json
from youfeed.db.locks import new_lease
from youfeed.errors import TooMany
from youfeed.feeds.store.rows import FEED_COLUMNS, to_feed
from youfeed.fetch.store.hosts import show_on_these_feeds
from youfeed.formats.types import Kind, Listed
from youfeed.model import Feed
from youfeed.urls import Url

_FEED_AT = """coalesce(
    (SELECT id FROM feeds WHERE feeds.url = {url}),
    (SELECT feed_id FROM old_urls WHERE old_urls.url = {url})
)"""


class Imported(NamedTuple):
    url: Url
    listed: Listed
    first_poll_at: datetime


async def follow(db: Database, user: str, feed_id: int, most: int | None = None) -> bool:
    """Returns whether the subscription is new."""
    return await db.transaction(lambda connection: _follow(connection, user, feed_id, most))


async def adopt(
    db: Database,
    user: str,
    url: Url,
    kind: Kind,
    lease: float,
    most: int | None = None,
) -> tuple[Feed, bool]:
    """Follow a feed that has just been fetched, creating it if need be.

    The feed comes back with a lease if it is ours to store the response in. No worker can claim
    it in between, and fetch it a second time.
    """

    async def create(connection: Connection) -> tuple[Feed, bool]:
        await connection.execute(
            f"""
            INSERT INTO feeds (url, host, kind, due_at, followers)
            SELECT $1, $2, $3, now(), 1 WHERE {_FEED_AT.format(url="$1")} IS NULL
            ON CONFLICT (url) DO NOTHING
            """,
            url.full,
            url.host,
            kind,
        )
        feed_id = await connection.fetchval(f"SELECT {_FEED_AT.format(url='$1')}", url.full)
        is_new = await _follow(connection, user, feed_id, most)
        leased = await connection.fetchrow(
            f"""
            UPDATE feeds SET lease = $2, lease_until = now() + make_interval(secs => $3),
                             kind = CASE WHEN last_success_at IS NULL THEN $4 ELSE kind END
            WHERE id = $1 AND due_at IS NOT NULL AND (lease_until IS NULL OR lease_until < now())
            RETURNING {FEED_COLUMNS}
            """,
            feed_id,
            new_lease(),
            lease,
            kind,
        )
        return to_feed(leased) if leased else Feed(feed_id, url.full), is_new

    return await db.transaction(create)


async def unfollow(db: Database, user: str, feed_id: int | None) -> int:
    """One feed, or with None all of the user's. Returns how many."""

    async def delete(connection: Connection) -> int:
        rows = await connection.fetch(
            """
            DELETE FROM subscriptions WHERE user_id = $1 AND ($2::bigint IS NULL OR feed_id = $2)
            RETURNING feed_id
            """,
            user,
            feed_id,
        )
        await recount(connection, [row[0] for row in rows])
        return len(rows)

    return await db.transaction(delete)


async def import_feeds(
    db: Database, user: str | None, feeds: Sequence[Imported], most: int | None = None
) -> tuple[int, int]:
    """With no user the feeds are only listed. Returns the new feeds and the new subscriptions."""
    records = as_json(
        [
            {
                "url": url.full,
                "host": url.host,
                "kind": listed.kind,
                "source": listed.source,
                "title": listed.title,
                "site_url": listed.site_url,
                "folders": listed.folders,
                "due_at": first_poll_at,
            }
            for url, listed, first_poll_at in feeds
        ]
    )
    given = """jsonb_to_recordset($1) AS given (
        url text, host text, kind text, source text, title text, site_url text, folders jsonb,
        due_at timestamptz
    )"""

    async def insert(connection: Connection) -> tuple[int, int]:
        created = await connection.fetch(
            f"""
            INSERT INTO feeds (url, host, kind, source, title, site_url, due_at, followers)
            SELECT url, host, kind, source, title, site_url, due_at, $2 FROM {given}
            WHERE {_FEED_AT.format(url="given.url")} IS NULL
            ON CONFLICT (url) DO NOTHING RETURNING id
            """,
            records,
            int(user is not None),
        )
        new_feeds = {row[0] for row in created}
        await show_on_these_feeds(connection, list(new_feeds))
        if user is None:
            return len(new_feeds), 0
        followed = await connection.fetch(
            f"""
            INSERT INTO subscriptions
            SELECT $2, {_FEED_AT.format(url="given.url")}, title, folders FROM {given}
            ON CONFLICT DO NOTHING RETURNING feed_id
            """,
            records,
            user,
        )
        await _check_limit(connection, user, most)
        await recount(connection, [row[0] for row in followed if row[0] not in new_feeds])
        return len(new_feeds), len(followed)

    return await db.by_key.transaction(insert)


async def export(db: Database, user: str | None) -> list[Listed]:
    """One user's feeds, or with None everyone's."""
    rows = await db.fetch(
        """
        SELECT url, source, site_url, kind, coalesce(min(s.title), f.title) AS title,
               jsonb_agg(folders) AS folders
        FROM subscriptions s JOIN feeds f ON f.id = feed_id
        WHERE $1::text IS NULL OR user_id = $1 GROUP BY f.id ORDER BY f.id
        """,
        user,
    )
    return [
        Listed(
            # A bare domain stays bare until discovery has tried its other spellings.
            row["source"] if row["source"] and "://" not in row["source"] else row["url"],
            row["title"],
            row["site_url"],
            tuple(dict.fromkeys(tuple(p) for paths in json.loads(row["folders"]) for p in paths)),
            Kind(row["kind"]),
        )
        for row in rows
    ]


async def recount(connection: Connection, feed_ids: Sequence[int]) -> None:
    # Locked first, so that the count is taken after any rival has committed.
    await connection.execute(
        "SELECT FROM feeds WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE", feed_ids
    )
    await connection.execute(
        """
        UPDATE feeds SET followers = (SELECT count(*) FROM subscriptions WHERE feed_id = feeds.id)
        WHERE id = ANY($1)
        """,
        feed_ids,
    )


async def _follow(connection: Connection, user: str, feed_id: int, most: int | None) -> bool:
    added = await connection.fetchval(
        """
        INSERT INTO subscriptions
        SELECT $1, coalesce((SELECT feed_id FROM old_ids WHERE id = $2), $2)
        ON CONFLICT DO NOTHING RETURNING feed_id
        """,
        user,
        feed_id,
    )
    if added:
        await _check_limit(connection, user, most)
        await recount(connection, [added])
    return bool(added)


async def _check_limit(connection: Connection, user: str, most: int | None) -> None:
    sql = "SELECT count(*) FROM subscriptions WHERE user_id = $1"
    if most is not None and await connection.fetchval(sql, user) > most:
        raise TooMany(most)
