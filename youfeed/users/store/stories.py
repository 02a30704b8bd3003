"""Ranking the stories of selected entries, and finding a story's entries."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from youfeed import stories
from youfeed.db.arguments import Arguments
from youfeed.db.database import Database
from youfeed.users.store import articles
from youfeed.users.store.candidates import above_watermarks, exceptions, is_not_marked_read
from youfeed.users.store.selections import Selection
from youfeed.users.types import StoryOrder, StoryPosition

# A rank is a time, in microseconds. For `top`, twice the sources are worth 12 hours.
_NEWEST = "(date_part('epoch', max(published_at)) * 1e6)::bigint"
_RANKS = {
    StoryOrder.LATEST: _NEWEST,
    StoryOrder.TOP: f"{_NEWEST} + (ln(count(DISTINCT site_key)) / ln(2::float8) * 43200e6)::bigint",
}


class Member(NamedTuple):
    entry_id: int
    story_id: int
    feed_id: int
    site_key: int
    published_at: datetime
    article: int


async def ranked(
    db: Database,
    selection: Selection,
    start: StoryPosition,
    since: datetime,
    limit: int,
    *,
    sieve: bool,
) -> list[tuple[int, StoryPosition]]:
    """The stories after `start`, by their entries published `since`, each with its position.

    They are ranked as they stood at the start's revision, and whether read or not, so that none
    moves between pages. Stories that have merged since then take the higher of their places.
    With `sieve`, only those entries can make a story unread. That is told cheaply, where a user who
    has read it all would else cost look-ups for every story.
    """
    arguments = Arguments()
    revision = arguments.bind(start.revision, "bigint")
    after = f"ARRAY[{arguments.bind(start.rank, 'bigint')}, {arguments.bind(start.id, 'bigint')}]"
    is_wanted = "true"
    if selection.query.read is not None:
        is_wanted = f"""(
            SELECT true FROM entries e
            WHERE e.story_id = ranked.story_id AND {selection.condition(arguments)} LIMIT 1
        )"""
    sql = f"""
        WITH of_feeds AS (
            -- A feed stands for one site, however many it links to.
            SELECT story_id, coalesce(old_id, story_id) AS id, min(site_key) AS site_key,
                   max(published_at) AS published_at, bool_or(may_be_wanted) AS may_be_wanted
            FROM {_recent(selection, arguments, since, sieve)} AS recent
            LEFT JOIN {stories.moved_since(revision)} AS moved USING (entry_id)
            WHERE grouped_in <= {revision} GROUP BY 1, 2, feed_id
        ), former AS (
            SELECT story_id, id, {_RANKS[start.order]} AS rank,
                   bool_or(may_be_wanted) AS may_be_wanted
            FROM of_feeds GROUP BY 1, 2
        )
        SELECT story_id, place FROM (
            SELECT story_id, max(ARRAY[rank, id]) AS place FROM former GROUP BY story_id
            HAVING bool_or(may_be_wanted) AND max(ARRAY[rank, id]) < {after}
            ORDER BY place DESC OFFSET 0
        ) AS ranked
        WHERE {is_wanted} ORDER BY place DESC LIMIT {arguments.bind(limit, "bigint")}
    """
    rows = await db.fetch(sql, *arguments)
    return [(story, start._replace(rank=rank, id=former)) for story, (rank, former) in rows]


def time_of(position: StoryPosition) -> datetime:
    """How far back paging by `latest` has come."""
    return datetime.fromtimestamp(min(position.rank / 1e6, position.at.timestamp()), UTC)


async def members(db: Database, selection: Selection, story_ids: Sequence[int]) -> list[Member]:
    """The selected entries, read or not, story by story and newest first. A former id will do."""
    arguments = Arguments([story_ids])
    sql = f"""
        SELECT e.id, e.story_id, e.feed_id, e.site_key, e.published_at, {articles.article("e")}
        FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, place), LATERAL (
            SELECT * FROM entries WHERE story_id = {stories.current_id("asked.id")} OFFSET 0
        ) AS e
        WHERE {_loosened(selection).condition(arguments)}
        ORDER BY place, e.published_at DESC, e.id DESC
    """
    # Two of the stories may have merged since they were ranked.
    return list(dict.fromkeys(Member(*row) for row in await db.by_key.fetch(sql, *arguments)))


def _recent(selection: Selection, arguments: Arguments, since: datetime, sieve: bool) -> str:
    """A subquery. Copies of an article stay in, as they are of one site and so count once."""
    is_recent = f"story_id IS NOT NULL AND published_at >= {arguments.bind(since, 'timestamptz')}"
    source, may_be_wanted = f"(SELECT * FROM entries WHERE {is_recent}) AS e", "true"
    if selection.feed_ids is not None:
        source = f"""{above_watermarks(selection, arguments)} AS f, LATERAL (
            SELECT * FROM entries WHERE feed_id = f.feed_id AND {is_recent} OFFSET 0
        ) AS e"""
    if sieve and selection.query.read is False:
        may_be_wanted = f"""(
            e.id > f.floor AND {is_not_marked_read(selection, arguments)}
            OR e.id IN (SELECT id FROM {exceptions(selection, arguments)} AS unread)
        )"""
    return f"""(
        SELECT e.id AS entry_id, story_id, e.feed_id, site_key, grouped_in, published_at,
               {may_be_wanted} AS may_be_wanted
        FROM {source} WHERE {_loosened(selection).condition(arguments)}
    )"""


def _loosened(selection: Selection) -> Selection:
    """The same entries, whether read or not."""
    return replace(selection, query=replace(selection.query, read=None, fold=False))
