"""Counting what is unread."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse, islice

from youfeed.db.arguments import Arguments
from youfeed.db.database import Database
from youfeed.users.rules import names
from youfeed.users.store import articles, candidates, subscriptions
from youfeed.users.store.selections import Selection, select
from youfeed.users.types import MAX_COUNT, Counts, Query

# Up to this many candidates are judged one by one. For more, whole sets are cheaper.
ONE_BY_ONE = MAX_COUNT

# For each feed, its unread articles, the last to arrive first.
Unread = dict[int, list[int]]


async def counts(db: Database, user: str) -> Counts:
    """Every feed and folder has its count, which is that of its list of unread entries."""
    selection = await select(db.by_key, Query(user, read=False))
    unread = await _one_by_one(db, selection)
    if unread is None:
        unread = await _by_sets(db, selection)
    by_feed: dict[int, set[int]] = {}
    by_folder: defaultdict[str, set[int]] = defaultdict(set)
    for feed_id, folders in (await subscriptions.folders_by_feed(db.by_key, user)).items():
        by_feed[feed_id] = set(unread.get(feed_id, ()))
        for folder in names.with_parents(folders):
            by_folder[folder] |= by_feed[feed_id]
    return Counts(
        len(set().union(*by_feed.values())),
        {feed_id: len(found) for feed_id, found in by_feed.items()},
        {folder: len(found) for folder, found in sorted(by_folder.items())},
    )


async def _one_by_one(db: Database, selection: Selection) -> Unread | None:
    """None if there are too many."""
    arguments = Arguments()
    sql = f"""
        SELECT ARRAY(
            SELECT above.id FROM {candidates.above_watermarks(selection, arguments)} AS f, LATERAL (
                SELECT id FROM entries e
                WHERE (feed_id, id) > (f.feed_id, floor) AND feed_id <= f.feed_id
                  AND {candidates.is_not_marked_read(selection, arguments)}
                ORDER BY feed_id, id OFFSET 0
            ) AS above
            UNION ALL SELECT id FROM {candidates.exceptions(selection, arguments)} AS e
            LIMIT {ONE_BY_ONE + 1}
        )
    """
    ids = await db.by_key.value(sql, *arguments)
    if len(ids) > ONE_BY_ONE:
        return None
    arguments = Arguments([list(set(ids))])
    sql = f"""
        SELECT feed_id, array_agg({articles.article("e")}) FROM unnest($1::bigint[]) AS asked,
        LATERAL (SELECT * FROM entries WHERE id = asked OFFSET 0) AS e
        WHERE {selection.condition(arguments)} GROUP BY feed_id
    """
    return {row[0]: row[1] for row in await db.by_key.fetch(sql, *arguments)}


async def _by_sets(db: Database, selection: Selection) -> Unread:
    """The rule of `articles.is_read` and the mutes, on lists that come straight from indexes."""
    user, article = selection.query.user, articles.article("e")
    passed, marked_read, marked_unread = await db.by_key.row(  # type: ignore[misc]
        f"""
        SELECT ARRAY(
                   SELECT passed.* FROM watermarks w, LATERAL (
                       SELECT {article} FROM entries e
                       WHERE e.feed_id = w.feed_id AND {articles.is_under("w", "e")} OFFSET 0
                   ) AS passed WHERE user_id = $1
               ),
               ARRAY(SELECT article FROM marks WHERE user_id = $1 AND is_read),
               ARRAY(SELECT article FROM marks WHERE user_id = $1 AND NOT is_read)
        """,
        user,
    )
    read = set(passed).difference(marked_unread).union(marked_read)
    muted = await _muted(db, selection)
    rows = await db.by_key.fetch(
        f"""
        SELECT feed, ARRAY(
            SELECT {article} FROM entries e WHERE feed_id BETWEEN feed AND feed
            ORDER BY feed_id DESC, id DESC
        ) FROM unnest($1::bigint[]) AS feed
        """,
        selection.feed_ids,
    )

    def unread(feed_id: int, found: Iterable[int]) -> list[int]:
        for left_out in (read, muted.get(feed_id, set())):
            found = filterfalse(left_out.__contains__, found)
        return list(islice(found, MAX_COUNT))

    return {feed_id: unread(feed_id, found) for feed_id, found in rows}


async def _muted(db: Database, selection: Selection) -> dict[int, set[int]]:
    if not selection.muted.alternatives:
        return {}
    arguments = Arguments([selection.feed_ids])
    sql = f"""
        SELECT feed_id, array_agg({articles.article("e")}) FROM entries e
        WHERE feed_id = ANY($1) AND {selection.is_muted(arguments)} GROUP BY feed_id
    """
    return {row[0]: set(row[1]) for row in await candidates.fetch_as_planned(db, sql, arguments)}
