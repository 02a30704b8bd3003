"""Creating feeds, counting their followers, and writing down what they say of themselves."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from youfeed import stories
from youfeed.db.database import Connection, Database, as_json
from youfeed.display import as_dict
from youfeed.feeds.store.adjusting import REVISE
from youfeed.feeds.store.holds import show_holds_on
from youfeed.feeds.store.rows import FEED_AT, lock
from youfeed.feeds.types import Description, NewFeed
from youfeed.formats.links import feed_address
from youfeed.formats.types import Kind

_DESCRIPTION = """
    source title site_url description language icon_url hub_url topic_url ambiguous
    ttl skip_hours skip_days update_period
""".split()


class Ensured(NamedTuple):
    id: int
    is_new: bool


class Described(NamedTuple):
    id: int
    description: Description
    # Kept only while discovery may have to run again.
    source: str | None


async def ensure(connection: Connection, feeds: Sequence[NewFeed], followers: int) -> list[Ensured]:
    """Find and lock the feed at each address. One that is missing starts with `followers`."""
    feeds = [feed._replace(url=feed_address(feed.url)) for feed in feeds]
    records = [feed._asdict() | {"url": feed.url.full, "host": feed.url.host} for feed in feeds]
    rows = await connection.fetch(
        f"""
        WITH given AS MATERIALIZED (
            SELECT * FROM jsonb_to_recordset($1) AS given (
                url text, host text, kind text, source text, title text, site_url text,
                first_poll_at timestamptz
            )
        ), created AS (
            INSERT INTO feeds (
                url, host, kind, source, title, site_url, followers, is_discovered, page_icon_url
            )
            SELECT url, host, kind, source, title, site_url, $2, found_at IS NOT NULL, icon_url
            FROM given LEFT JOIN discovered_urls USING (url)
            WHERE {FEED_AT.format(url="given.url")} IS NULL
            ON CONFLICT (url) DO NOTHING RETURNING id, url
        )
        -- Looked up by key, as a join of two lists would compare every pair.
        INSERT INTO poll_states (feed_id, due_at, is_followed)
        SELECT id, ((SELECT jsonb_object_agg(url, first_poll_at) FROM given) ->> url)::timestamptz,
               $2 > 0
        FROM created RETURNING feed_id
        """,
        as_json(records),
        followers,
    )
    created = {row[0] for row in rows}
    await show_holds_on(connection, list(created))
    ids: list[int] = await connection.fetchval(
        f"""
        SELECT array_agg({FEED_AT.format(url="given.url")} ORDER BY position)
        FROM unnest($1::text[]) WITH ORDINALITY AS given (url, position)
        """,
        [feed.url.full for feed in feeds],
    )
    present = await lock(connection, [feed_id for feed_id in ids if feed_id not in created])
    return [Ensured(present.get(feed_id, feed_id), feed_id in created) for feed_id in ids]


async def overrule(connection: Connection, feeds: Mapping[int, NewFeed]) -> None:
    """Make locked feeds that have never been read as the operator's list has them.

    A reader who had named their addresses first would otherwise decide what they are.
    """
    records = [feed._asdict() | {"id": feed_id, "url": None} for feed_id, feed in feeds.items()]
    await connection.execute(
        f"""
        WITH changed AS (
            UPDATE feeds f SET title = coalesce(given.title, f.title),
                kind = CASE given.kind WHEN '{Kind.SITEMAP}' THEN given.kind ELSE f.kind END,
                site_url = coalesce(given.site_url, f.site_url)
            FROM jsonb_to_recordset($1) AS given (
                id bigint, kind text, title text, site_url text, first_poll_at timestamptz
            ) JOIN poll_states ON feed_id = given.id
            WHERE f.id = given.id AND last_success_at IS NULL RETURNING f.id, first_poll_at
        )
        UPDATE poll_states SET {REVISE}, due_at = first_poll_at FROM changed
        WHERE feed_id = id AND last_polled_at IS NULL AND due_at > first_poll_at
        """,
        as_json(records),
    )


async def add_followers(connection: Connection, ids: Sequence[int], more: int) -> None:
    """In the transaction that changes the subscriptions, with the feeds locked."""
    await connection.execute(
        """
        WITH counted AS (
            UPDATE feeds SET followers = followers + $2 WHERE id = ANY($1) RETURNING id, followers
        )
        UPDATE poll_states SET is_followed = followers > 0
        FROM counted WHERE feed_id = id AND is_followed <> (followers > 0)
        """,
        ids,
        more,
    )
    if more > 0 and ids:
        await stories.regroup(connection, ids)


async def describe(connection: Connection, feeds: Sequence[Described]) -> None:
    """In the commit of the poll or push that read these descriptions."""
    records = [
        as_dict(told) | {"id": feed_id, "source": source, "hints": None} | as_dict(told.hints)
        for feed_id, told, source in feeds
    ]
    await connection.execute(
        f"""
        UPDATE feeds SET {", ".join(f"{column} = given.{column}" for column in _DESCRIPTION)}
        FROM jsonb_populate_recordset(NULL::feeds, $1) AS given WHERE feeds.id = given.id
        """,
        as_json(records),
    )


async def end_discovery(db: Database, feed_id: int) -> None:
    """From now on an imported site's address is polled as it is, and searched no more."""
    await db.execute("UPDATE feeds SET source = NULL WHERE id = $1", feed_id)
