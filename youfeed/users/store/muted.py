"""Which of a user's articles are muted, for counts.

Finding them is the dearest part of counting, and an app counts again after every mark. So a
process remembers the answer for each feed, until the feed's revision says that it was written to.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from youfeed import entries
from youfeed.db.arguments import Arguments
from youfeed.db.database import Database
from youfeed.entries import Search
from youfeed.users.store import articles
from youfeed.users.store.candidates import fetch_as_planned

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
            SELECT feed_id, array_agg({articles.article("e")}) FROM entries e
            WHERE feed_id = ANY($1) AND {entries.matches(muted, arguments)}
              AND {entries.is_visible("e", "$2")}
            GROUP BY feed_id
        """
        found = {row[0]: row[1] for row in await fetch_as_planned(db, sql, arguments)}
        for feed, revision in stale.items():
            known[feed] = _Found(revision, array("q", found.get(feed, ())))
    return {feed: known[feed].articles for feed, _ in rows}


@lru_cache(maxsize=_READERS_REMEMBERED)
def _remembered(_: Database, __: str | None, ___: Search) -> dict[int, _Found]:
    return {}
