"""Who follows what. A feed's count of followers changes in the same transaction."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from youfeed import feeds
from youfeed.db.database import Connection, Database, Pool, as_json
from youfeed.display import as_dict
from youfeed.errors import TooMany
from youfeed.feeds import Filter, NewFeed, Summary
from youfeed.formats.types import Kind, Listed
from youfeed.urls import Url


class Imported(NamedTuple):
    url: Url
    listed: Listed
    first_poll_at: datetime


class Subscribed(NamedTuple):
    feed_ids: list[int]
    new_feeds: int
    new_subscriptions: int


async def follow(db: Database, user: str, feed_id: int, most: int | None = None) -> bool:
    """Returns whether the subscription is new."""

    async def insert(connection: Connection) -> bool:
        present = await feeds.lock_one(connection, feed_id)
        added = await _insert(connection, user, [(present, Listed(""))], most)
        await feeds.add_followers(connection, added, 1)
        return bool(added)

    return await db.transaction(insert)


async def subscribe(
    connection: Connection, user: str | None, wanted: Sequence[Imported], most: int | None = None
) -> Subscribed:
    """Follow addresses, creating their feeds if need be. With no user the feeds are only listed."""
    new = []
    for url, listed, first_poll_at in wanted:
        # A user's title and site are their own, and stay off the feed that others see.
        named = () if user else (listed.title, listed.site_url)
        new.append(NewFeed(url, listed.kind, first_poll_at, listed.source or None, *named))
    found = await feeds.ensure(connection, new, followers=int(user is not None))
    ids, created = [feed.id for feed in found], {feed.id for feed in found if feed.is_new}
    if user is None:
        await feeds.offer(connection, ids)
        return Subscribed(ids, len(created), 0)
    rows = [(feed_id, row.listed) for feed_id, row in zip(ids, wanted, strict=True)]
    added = await _insert(connection, user, rows, most)
    await feeds.add_followers(connection, [i for i in added if i not in created], 1)
    return Subscribed(ids, len(created), len(added))


async def unfollow(db: Database, user: str, feed_id: int | None) -> int:
    """One feed, or with None all of the user's. Returns how many."""

    async def delete(connection: Connection) -> int:
        asked = await followed_ids(connection, user) if feed_id is None else [feed_id]
        rows = await connection.fetch(
            "DELETE FROM subscriptions WHERE user_id = $1 AND feed_id = ANY($2) RETURNING feed_id",
            user,
            list((await feeds.lock(connection, asked)).values()),
        )
        await feeds.add_followers(connection, [row[0] for row in rows], -1)
        return len(rows)

    return await db.transaction(delete)


async def followed_ids(db: Pool | Connection, user: str) -> list[int]:
    rows = await db.fetch("SELECT feed_id FROM subscriptions WHERE user_id = $1", user)
    return [row[0] for row in rows]


async def followed(db: Database, user: str | None, which: Filter) -> list[Summary]:
    """A user's feeds, or with None all feeds, as an operator sees them."""
    if user is not None:
        own = set(await followed_ids(db, user))
        which = replace(which, ids=list(own if which.ids is None else own.intersection(which.ids)))
    return await named(db, user, await feeds.listing(db, which))


async def named(db: Database, user: str | None, listed: Sequence[Summary]) -> list[Summary]:
    """A feed that has yet to name itself goes by the user's name for it; with None, by anyone's."""
    rows = await db.by_key.fetch(
        """
        SELECT feed_id, min(title), min(site_url) FROM subscriptions
        WHERE feed_id = ANY($1) AND ($2::text IS NULL OR user_id = $2) GROUP BY feed_id
        """,
        [feed.id for feed in listed if not (feed.title and feed.site_url)],
        user,
    )
    own = {feed_id: (title, site_url) for feed_id, title, site_url in rows}
    return [
        replace(feed, title=feed.title or names[0], site_url=feed.site_url or names[1])
        if (names := own.get(feed.id))
        else feed
        for feed in listed
    ]


async def export(db: Database, user: str | None) -> list[Listed]:
    """One user's feeds, or with None everyone's."""
    rows = await db.fetch(
        """
        SELECT url, source, kind, coalesce(min(s.title), f.own_title, f.title) AS title,
               coalesce(f.site_url, min(s.site_url)) AS site_url, jsonb_agg(folders) AS folders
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


async def carry_over(connection: Connection, feed_id: int, survivor: int) -> None:
    """For a merge. Whoever followed both feeds keeps the folders of both."""
    moved = await connection.fetchval(
        """
        SELECT count(*) FROM subscriptions s WHERE feed_id = $1
          AND NOT EXISTS (SELECT FROM subscriptions WHERE user_id = s.user_id AND feed_id = $2)
        """,
        feed_id,
        survivor,
    )
    await connection.execute(
        """
        WITH moved AS (DELETE FROM subscriptions WHERE feed_id = $1 RETURNING *)
        INSERT INTO subscriptions AS s (user_id, feed_id, title, site_url, folders)
        SELECT user_id, $2, title, site_url, folders FROM moved
        ON CONFLICT (user_id, feed_id) DO UPDATE SET title = coalesce(s.title, excluded.title),
            folders = s.folders || coalesce((
                SELECT jsonb_agg(path) FROM jsonb_array_elements(excluded.folders) AS path
                WHERE path NOT IN (SELECT jsonb_array_elements(s.folders))
            ), '[]')
        """,
        feed_id,
        survivor,
    )
    await feeds.add_followers(connection, [survivor], moved)


async def _insert(
    connection: Connection, user: str, rows: Sequence[tuple[int, Listed]], most: int | None
) -> list[int]:
    """Returns the feeds that the user did not follow yet."""
    added = await connection.fetch(
        """
        INSERT INTO subscriptions (user_id, feed_id, title, site_url, folders)
        SELECT $1, * FROM jsonb_to_recordset($2)
            AS given (id bigint, title text, site_url text, folders jsonb)
        ON CONFLICT DO NOTHING RETURNING feed_id
        """,
        user,
        as_json([as_dict(listed) | {"id": feed_id} for feed_id, listed in rows]),
    )
    sql = "SELECT count(*) FROM subscriptions WHERE user_id = $1"
    if added and most is not None and await connection.fetchval(sql, user) > most:
        raise TooMany(most)
    return [row[0] for row in added]
