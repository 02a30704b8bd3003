"""Entries newest first: everybody's, a user's or a feed's, and searches among them."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from youfeed import entries
from youfeed.db.database import Connection, Database, Row
from youfeed.entries import Entry
from youfeed.formats.text import search_words
from youfeed.units import FOREVER
from youfeed.users.store.subscriptions import followed_ids

# A search reads about this many of a user's latest entries before it turns to the index of words.
LATEST = 3000

# Both take a page's limit and position as $1 to $3.
_BEFORE = "(published_at, id) < ($2, $3)"
_NEWEST = "ORDER BY published_at DESC, id DESC LIMIT $1"


class Position(NamedTuple):
    published_at: datetime = FOREVER
    id: int = 0


@dataclass(frozen=True)
class Query:
    user: str | None = None
    feed_id: int | None = None
    search: str | None = None
    # Show an article that two of the user's feeds carry only where it was stored first.
    fold: bool = False


async def timeline(
    db: Database, query: Query, limit: int, before: Position | None = None
) -> tuple[list[Entry], Position | None]:
    """Newest first, and where the next page starts if there is one."""
    feed_ids, words = await _feeds_of(db, query), await _stems(db, query.search)
    found: list[Entry] = []
    position = before or Position()
    while len(found) <= limit:
        places = await _newest(db, feed_ids, words, limit + 1, position)
        found += await _unfolded(db, query, words, [place["id"] for place in places])
        if len(places) <= limit:
            break
        position = Position(*places[-1])
    if len(found) <= limit:
        return found, None
    last = found[limit - 1]
    return found[:limit], Position(last.published_at, last.id)


async def matching(db: Database, query: Query, ids: list[int]) -> set[int]:
    """Those of `ids` that a listing for the query would hold."""
    rows = await db.fetch(
        """
        SELECT id FROM entries WHERE id = ANY($1)
          AND ($2::bigint[] IS NULL OR feed_id = ANY($2)) AND ($3::tsquery IS NULL OR words @@ $3)
        """,
        ids,
        await _feeds_of(db, query),
        await _stems(db, query.search),
    )
    return {row[0] for row in rows}


async def _stems(db: Database, search: str | None) -> str | None:
    if not search or not search.strip():
        return None
    return str(await db.value("SELECT plainto_tsquery('italian', $1)", search_words(search)))


async def _feeds_of(db: Database, query: Query) -> list[int] | None:
    """None stands for all feeds."""
    if query.user is None:
        return None if query.feed_id is None else [query.feed_id]
    followed = await followed_ids(db.by_key, query.user)
    return [feed_id for feed_id in followed if query.feed_id in (None, feed_id)]


async def _newest(
    db: Database, feed_ids: list[int] | None, words: str | None, limit: int, before: Position
) -> list[Row]:
    if feed_ids is None:
        return await _as_planned(db, None, words, limit, before)
    # A common word fills the page from the latest entries, and would be slow in the index of
    # words, which lists everybody's. A rare word is the other way round.
    since = await _start_of_latest(db, feed_ids, before) if words is not None else None
    places = await _feed_by_feed(db, feed_ids, words, limit, before, since)
    if since and len(places) < limit:
        return await _as_planned(db, feed_ids, words, limit, before)
    return places


async def _start_of_latest(db: Database, feed_ids: list[int], before: Position) -> datetime | None:
    """None if there are too few entries to be worth dividing."""
    # Only a share of each feed is counted, and a generous one, as feeds are unequally busy.
    share = max(100, 4 * LATEST // max(len(feed_ids), 1))
    start: datetime | None = await db.by_key.value(
        f"""
        SELECT published_at FROM unnest($1::bigint[]) AS followed, LATERAL (
            SELECT published_at FROM entries WHERE feed_id = followed AND published_at <= $2
            ORDER BY published_at DESC LIMIT $3
        ) AS latest
        ORDER BY published_at DESC OFFSET {LATEST} LIMIT 1
        """,
        feed_ids,
        before.published_at,
        share,
    )
    return start


async def _feed_by_feed(
    db: Database,
    feed_ids: list[int],
    words: str | None,
    limit: int,
    before: Position,
    since: datetime | None,
) -> list[Row]:
    """The newest of each feed, at a cost that does not grow with anyone else's entries."""
    # Without words to compare, the index alone answers.
    has_words = "$5::tsquery IS NULL" if words is None else "words @@ $5"
    return await db.by_key.fetch(
        f"""
        SELECT newest.* FROM unnest($4::bigint[]) AS followed, LATERAL (
            SELECT published_at, id FROM entries
            WHERE feed_id = followed AND {_BEFORE} AND {has_words}
              AND published_at >= coalesce($6::timestamptz, '-infinity')
            {_NEWEST}
        ) AS newest {_NEWEST}
        """,
        limit,
        *before,
        feed_ids,
        words,
        since,
    )


async def _as_planned(
    db: Database, feed_ids: list[int] | None, words: str | None, limit: int, before: Position
) -> list[Row]:
    """Leaves the choice of indexes to the planner, which knows how common the words are."""
    order = _NEWEST
    if feed_ids is not None:
        # Not by walking everybody's timeline, in which these feeds may be few and far between.
        order = "ORDER BY published_at + interval '0' DESC, id DESC LIMIT $1"

    async def fetch(connection: Connection) -> list[Row]:
        await connection.execute(
            "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL work_mem = '64MB'"
        )
        return await connection.fetch(
            f"""
            SELECT published_at, id FROM entries
            WHERE {_BEFORE} AND ($4::bigint[] IS NULL OR feed_id = ANY($4))
              AND ($5::tsquery IS NULL OR words @@ $5)
            {order}
            """,
            limit,
            *before,
            feed_ids,
            words,
        )

    return await db.transaction(fetch)


async def _unfolded(db: Database, query: Query, words: str | None, ids: list[int]) -> list[Entry]:
    rows = await db.by_key.fetch(
        f"""
        SELECT {entries.COLUMNS}
        FROM unnest($1::bigint[]) WITH ORDINALITY AS page (id, place) JOIN entries e USING (id)
        WHERE $2::text IS NULL OR NOT EXISTS (
            SELECT FROM entries twin
            WHERE link_key = e.link_key AND id + 0 < e.id AND feed_id <> e.feed_id
              AND ($3::tsquery IS NULL OR words @@ $3)
              AND (SELECT true FROM subscriptions s WHERE user_id = $2 AND s.feed_id = twin.feed_id)
              AND NOT EXISTS (
                  SELECT FROM feeds f
                  WHERE f.id IN (e.feed_id, twin.feed_id) AND e.link_key = ANY(ambiguous)
              )
        )
        ORDER BY place
        """,
        ids,
        query.user if query.fold else None,
        words,
    )
    return [entries.to_entry(row) for row in rows]
