"""Counting what is unread, in each feed and folder."""

import asyncio
from array import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from itertools import filterfalse, islice
from typing import NamedTuple

from youfeed.db.database import Arguments, Database
from youfeed.entries import merging, search
from youfeed.entries.search import Search
from youfeed.reading import articles, subscriptions
from youfeed.reading.folders import with_parents
from youfeed.reading.selections import IS_ABOVE_FLOOR, Selection, select
from youfeed.reading.timelines import fetch_as_planned
from youfeed.reading.types import MAX_COUNT, Counts, Query

# Up to this many candidates are judged one by one. More are cheaper in bulk.
ONE_BY_ONE = MAX_COUNT
_READERS_REMEMBERED = 256
_ARTICLE = articles.article("e")

# For each feed, its unread articles. Newest first, if there are more than `MAX_COUNT`.
Unread = dict[int, Collection[int]]


class _Matches(NamedTuple):
    """What a user's mutes found in one revision of a feed."""

    revision: int
    articles: Sequence[int]


async def unread_counts(db: Database, user: str, most: int | None = MAX_COUNT) -> Counts:
    """Every feed and folder has its count, which is that of its list of unread entries.

    A feed's count stops at `most`.
    """
    selection = await select(db.by_key, Query(user, read=False))
    unread = await _one_by_one(db, selection)
    if unread is None:
        unread = await _in_bulk(db, selection)
    is_capped = most is not None and any(len(found) > most for found in unread.values())
    by_feed: dict[int, set[int]] = {}
    by_folder: defaultdict[str, list[int]] = defaultdict(list)
    for feed_id, folders in (await subscriptions.folders_by_feed(db.by_key, user)).items():
        by_feed[feed_id] = set(islice(unread.get(feed_id, ()), most))
        for folder in with_parents(folders):
            by_folder[folder].append(feed_id)

    @cache  # An outer folder often holds all the feeds.
    def distinct(*feed_ids: int) -> int:
        return len(set().union(*(by_feed[feed_id] for feed_id in feed_ids)))

    return Counts(
        distinct(*by_feed),
        {feed_id: len(found) for feed_id, found in by_feed.items()},
        {folder: distinct(*feed_ids) for folder, feed_ids in sorted(by_folder.items())},
        is_capped,
    )


async def _one_by_one(db: Database, selection: Selection) -> Unread | None:
    """None if there are too many."""
    arguments = Arguments()
    sql = f"""
        SELECT ARRAY(
            SELECT above.id FROM {selection.floors(arguments)} AS f, LATERAL (
                SELECT id FROM entries e WHERE {IS_ABOVE_FLOOR} AND {selection.sieve(arguments)}
                ORDER BY feed_id, id OFFSET 0
            ) AS above
            UNION ALL SELECT id FROM {selection.exceptions(arguments)} AS e
            LIMIT {ONE_BY_ONE + 1}
        )
    """
    ids = await db.by_key.value(sql, *arguments)
    if len(ids) > ONE_BY_ONE:
        return None
    arguments = Arguments([list(set(ids))])
    sql = f"""
        SELECT feed_id, array_agg({_ARTICLE}) FROM unnest($1::bigint[]) AS asked,
        LATERAL (SELECT * FROM entries WHERE id = asked OFFSET 0) AS e
        WHERE {selection.condition(arguments)} GROUP BY feed_id
    """
    return {row[0]: set(row[1]) for row in await db.by_key.fetch(sql, *arguments)}


async def _in_bulk(db: Database, selection: Selection) -> Unread:
    sql = f"""
        SELECT feed, ARRAY(
            SELECT {_ARTICLE} FROM entries e
            WHERE feed_id BETWEEN feed AND feed AND {merging.is_visible("e", "$2")}
              AND NOT {articles.is_read("e", "$2", in_bulk=True)}
            ORDER BY feed_id DESC, id DESC
        ) FROM unnest($1::bigint[]) AS feed
    """
    rows, muted = await asyncio.gather(
        db.by_key.fetch(sql, selection.feed_ids, selection.query.user), _muted(db, selection)
    )
    return {
        feed: dict.fromkeys(filterfalse(muted.get(feed, set()).__contains__, found))
        for feed, found in rows
    }


async def _muted(db: Database, selection: Selection) -> dict[int, set[int]]:
    """For each feed, the articles that mutes hide there.

    Finding them is the dearest part of counting, and an app counts again after every mark. So a
    process remembers each feed's matches, until the feed's revision says that it was written to.
    """
    user, muted = selection.query.user, selection.muted
    if not muted.alternatives:
        return {}
    known = _remembered(db, user, muted)
    # Read first, so that an answer is never older than the revision that it is kept under.
    rows = await db.by_key.fetch(
        "SELECT feed_id, revision FROM poll_states WHERE feed_id = ANY($1)", selection.feed_ids
    )
    stale = {feed: now for feed, now in rows if feed not in known or known[feed].revision != now}
    if stale:
        arguments = Arguments([list(stale), user])
        sql = f"""
            SELECT feed_id, array_agg({_ARTICLE}) FROM entries e
            WHERE feed_id = ANY($1) AND {search.matches(muted, arguments)}
              AND {merging.is_visible("e", "$2")}
            GROUP BY feed_id
        """
        found = {row[0]: row[1] for row in await fetch_as_planned(db, sql, arguments)}
        for feed, revision in stale.items():
            known[feed] = _Matches(revision, array("q", found.get(feed, ())))
    sql = f"""
        SELECT ARRAY(
            SELECT (SELECT {_ARTICLE} FROM entries e WHERE id = entry_id)
            FROM saved WHERE user_id = $1
        )
    """
    saved = set(await db.by_key.value(sql, user))
    return {feed: set(known[feed].articles) - saved for feed, _ in rows}


@lru_cache(maxsize=_READERS_REMEMBERED)
def _remembered(_: Database, __: str | None, ___: Search) -> dict[int, _Matches]:
    return {}
