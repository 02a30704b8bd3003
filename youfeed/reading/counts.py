"""Counting what is unread.

Finding them is the dearest part of counting, and an app counts again after every mark. So a
process remembers the answer for each feed, until the feed's revision says that it was written to.
"""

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
from youfeed.reading import articles, subscriptions, timelines
from youfeed.reading.articles import article, marked
from youfeed.reading.folders import with_parents
from youfeed.reading.selections import Selection, select
from youfeed.reading.timelines import fetch_as_planned
from youfeed.reading.types import MAX_COUNT, Counts, Query

# Up to this many candidates are judged one by one. For more, whole sets are cheaper.
ONE_BY_ONE = MAX_COUNT

# For each feed, its unread articles. Newest first, if there are more than `MAX_COUNT`.
Unread = dict[int, Collection[int]]
_ARTICLE = article("e")


async def unread_counts(db: Database, user: str, most: int | None = MAX_COUNT) -> Counts:
    """Every feed and folder has its count, which is that of its list of unread entries.

    A feed's count stops at `most`.
    """
    selection = await select(db.by_key, Query(user, read=False))
    unread = await _one_by_one(db, selection)
    if unread is None:
        unread = await _by_sets(db, selection)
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
            SELECT above.id FROM {timelines.above_watermarks(selection, arguments)} AS f, LATERAL (
                SELECT id FROM entries e
                WHERE {timelines.IS_ABOVE_FLOOR} AND {selection.is_visible(arguments)}
                  AND {timelines.is_not_marked_read(selection, arguments)}
                ORDER BY feed_id, id OFFSET 0
            ) AS above
            UNION ALL SELECT id FROM {timelines.exceptions(selection, arguments)} AS e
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


async def _by_sets(db: Database, selection: Selection) -> Unread:
    """The rule of `articles.is_read` and the mutes, on lists that come straight from indexes."""
    sql = f"""
        SELECT feed, ARRAY(
            SELECT {_ARTICLE} FROM entries e
            WHERE feed_id BETWEEN feed AND feed AND {merging.is_visible("e", "$2")}
            ORDER BY feed_id DESC, id DESC
        ) FROM unnest($1::bigint[]) AS feed
    """

    async def not_read() -> dict[int, tuple[list[int], set[int]]]:
        read = await _read(db, selection.query.user)
        rows = await db.by_key.fetch(sql, selection.feed_ids, selection.query.user)
        return {feed: (found, set(filterfalse(read.__contains__, found))) for feed, found in rows}

    found, muted, saved = await asyncio.gather(
        not_read(),
        muted_articles(db, selection.query.user, selection.muted, selection.feed_ids or []),
        _saved(db, selection),
    )
    unread: Unread = {}
    for feed_id, (newest_first, left) in found.items():
        left -= set(muted.get(feed_id, ())) - saved
        is_long = len(left) > MAX_COUNT
        unread[feed_id] = (
            dict.fromkeys(filter(left.__contains__, newest_first)) if is_long else left
        )
    return unread


async def _read(db: Database, user: str | None) -> set[int]:
    [(passed, marked_read, marked_unread)] = await db.by_key.fetch(
        f"""
        SELECT ARRAY({articles.passed("$1")}), ARRAY({marked("$1", is_read=True)}),
               ARRAY({marked("$1", is_read=False)})
        """,
        user,
    )
    read = set(passed)
    read.difference_update(marked_unread)
    read.update(marked_read)
    return read


async def _saved(db: Database, selection: Selection) -> set[int]:
    if not selection.muted.alternatives:
        return set()
    sql = f"""
        SELECT ARRAY(
            SELECT (SELECT {_ARTICLE} FROM entries e WHERE id = entry_id)
            FROM saved WHERE user_id = $1
        )
    """
    return set(await db.by_key.value(sql, selection.query.user))


_READERS_REMEMBERED = 256


class _Found(NamedTuple):
    revision: int
    articles: Sequence[int]


async def muted_articles(
    db: Database, user: str | None, muted: Search, feed_ids: Sequence[int]
) -> dict[int, Sequence[int]]:
    """For each feed, the articles whose entry there matches, saved or not."""
    if not muted.alternatives:
        return {}
    known = _remembered(db, user, muted)
    # Read first, so that an answer is never older than the revision that it is kept under.
    rows = await db.by_key.fetch(
        "SELECT feed_id, revision FROM poll_states WHERE feed_id = ANY($1)", feed_ids
    )
    stale = {feed: now for feed, now in rows if feed not in known or known[feed].revision != now}
    if stale:
        arguments = Arguments([list(stale), user])
        sql = f"""
            SELECT feed_id, array_agg({article("e")}) FROM entries e
            WHERE feed_id = ANY($1) AND {search.matches(muted, arguments)}
              AND {merging.is_visible("e", "$2")}
            GROUP BY feed_id
        """
        found = {row[0]: row[1] for row in await fetch_as_planned(db, sql, arguments)}
        for feed, revision in stale.items():
            known[feed] = _Found(revision, array("q", found.get(feed, ())))
    return {feed: known[feed].articles for feed, _ in rows}


@lru_cache(maxsize=_READERS_REMEMBERED)
def _remembered(_: Database, __: str | None, ___: Search) -> dict[int, _Found]:
    return {}
