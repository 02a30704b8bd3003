"""The front page: the stories that a query's entries belong to.

All that a story shows comes from the entries that the query selects, so nothing of a private feed
reaches those who do not follow it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from youfeed.db.database import Arguments, Database
from youfeed.entries.entry import Entry
from youfeed.errors import NotFound
from youfeed.reading import articles, shares, timelines
from youfeed.reading.selections import Selection, select
from youfeed.reading.shares import Ranked
from youfeed.reading.types import (
    STORIES_A_PAGE,
    MarkedEntry,
    Query,
    Story,
    StoryFold,
    StoryOrder,
    StoryPage,
    StoryPosition,
)
from youfeed.stories import progress
from youfeed.words import search_words, stem

_TOP_WITHIN = timedelta(hours=48)
_LATEST_WITHIN = timedelta(days=7)
# With many feeds a page of `latest` is found in so little, and the week need not be read.
_FIRST_LOOK = timedelta(hours=4)
_RELATED = 5
_LONGEST_DEVELOPMENT = 30
# A rank is a time, in microseconds. For `top`, twice the sources are worth 12 hours.
_NEWEST = "(date_part('epoch', max(published_at)) * 1e6)::bigint"
_RANKS = {
    StoryOrder.LATEST: _NEWEST,
    StoryOrder.TOP: f"{_NEWEST} + (ln(count(DISTINCT site_key)) / ln(2::float8) * 43200e6)::bigint",
}


class _Member(NamedTuple):
    entry_id: int
    story_id: int
    feed_id: int
    site_key: int
    published_at: datetime
    article: int
    subject_id: int


async def front_page(
    db: Database,
    query: Query,
    order: StoryOrder = StoryOrder.TOP,
    limit: int = STORIES_A_PAGE,
    start: StoryPosition | None = None,
    fold: StoryFold | None = None,
) -> StoryPage:
    """`query.read` chooses the stories that have such an entry. Each comes with all its entries.

    With `fold`, only the highest of those in each subject.
    """
    start = start or StoryPosition(order, db.now(), await progress.revision(db), fold=fold)
    selection = await select(db.by_key, query)
    is_top = start.order is StoryOrder.TOP
    oldest = start.at - (_TOP_WITHIN if is_top else _LATEST_WITHIN)
    places = []
    # A subject's only unread story may be older than a first look reaches.
    if not is_top and not (start.fold and query.read is not None):
        paged_to = datetime.fromtimestamp(min(start.rank / 1e6, start.at.timestamp()), UTC)
        since = max(oldest, paged_to - _FIRST_LOOK)
        places = await _ranked(db, selection, start, since, limit + 1, sieve=False)
    if is_top:
        places = await _of_enough_sites(db, selection, start, oldest, limit + 1)
    elif len(places) <= limit:
        places = await _ranked(db, selection, start, oldest, limit + 1, sieve=True)
    page, following = shares.fill(places, limit, start)
    found = await _stories(db, selection, [place.story_id for place in page])
    return StoryPage(await _with_related(db, selection, found), following)


async def story(db: Database, query: Query, story_id: int) -> Story:
    """By any id that it has had."""
    selection = await select(db.by_key, query)
    if not (found := await _stories(db, selection, [story_id])):
        raise NotFound(f"There is no story {story_id}.")
    return (await _with_related(db, selection, found))[0]


async def by_ids(db: Database, query: Query, story_ids: Sequence[int]) -> list[Story]:
    """Without their related stories."""
    return await _stories(db, await select(db.by_key, query), story_ids)


async def development(db: Database, query: Query, of: Story) -> list[Story]:
    """The story and the other leading ones of its subject, in the order in which they broke."""
    selection = await select(db.by_key, query)
    since = of.broke_at - _LATEST_WITHIN
    leading = await _leading(db, selection, [of.subject_id], since, _LONGEST_DEVELOPMENT)
    others = await _stories(db, selection, [one for one in leading if one != of.id])
    return sorted([of, *others], key=lambda one: (one.broke_at, one.id))


def best_headline(entries: Sequence[Entry]) -> Entry:
    """The one that says most of what the others say, in the fewest words. Of equals, the first out.

    So a plain report goes before a teaser, an opinion or a side of the story.
    """
    stems = {entry.id: _stems(entry.title or "") for entry in entries}
    # Agencies' titles are printed by many, and would outvote all that are written afresh.
    distinct = {frozenset(own) for own in stems.values()}
    titles_with = Counter(one for own in distinct for one in own)

    def merit(entry: Entry) -> tuple[bool, bool, float, float, int]:
        own, title = stems[entry.id], entry.title or ""
        shared = sum(titles_with[one] - 1 for one in own) / math.sqrt(len(own) or 1)
        is_whole = not title.endswith(("…", "..."))
        return bool(title), is_whole, shared, -entry.published_at.timestamp(), -entry.id

    return max(entries, key=merit)


async def _with_related(db: Database, selection: Selection, found: list[Story]) -> list[Story]:
    subject_ids, since = [one.subject_id for one in found], db.now() - _LATEST_WITHIN
    leading = await _leading(db, selection, subject_ids, since, _RELATED + 1)
    known = {one.id for one in found}
    others = await _stories(db, selection, [one for one in leading if one not in known])
    by_id = {one.id: one for one in (*found, *others)}
    of_subject: defaultdict[int, list[Story]] = defaultdict(list)
    for one in filter(None, map(by_id.get, leading)):
        of_subject[one.subject_id].append(one)
    return [
        replace(one, related=[r for r in of_subject[one.subject_id] if r.id != one.id][:_RELATED])
        for one in found
    ]


async def _leading(
    db: Database, selection: Selection, subject_ids: Sequence[int], since: datetime, limit: int
) -> list[int]:
    """Of each subject, so many stories, read or not, in the order of `top`."""
    arguments = Arguments([subject_ids, since, limit])
    sql = f"""
        WITH of_feeds AS (
            SELECT subject_id, s.story_id, min(site_key) AS site_key,
                   max(published_at) AS published_at
            FROM {progress.stories_of("$1::bigint[]")} AS s JOIN entries e USING (story_id)
            WHERE published_at >= $2 AND {_loosened(selection).condition(arguments)}
            GROUP BY 1, 2, feed_id
        ), placed AS (
            SELECT story_id, row_number() OVER (
                PARTITION BY subject_id ORDER BY {_RANKS[StoryOrder.TOP]} DESC, story_id DESC
            ) AS place
            FROM of_feeds GROUP BY subject_id, story_id
        )
        SELECT story_id FROM placed WHERE place <= $3 ORDER BY place
    """
    return [story_id for (story_id,) in await db.by_key.fetch(sql, *arguments)]


async def _stories(db: Database, selection: Selection, story_ids: Sequence[int]) -> list[Story]:
    members: defaultdict[int, list[_Member]] = defaultdict(list)
    for member in await _members(db, selection, story_ids):
        members[member.story_id].append(member)
    # An article's first copy stands for the others, but only in its own story: what a feed calls
    # a link must not take the article out of the story that its own words belong to.
    first_copies = {
        (one.story_id, one.article): one.entry_id
        for own in members.values()
        for one in sorted(own, reverse=True)
    }
    marked = await timelines.with_marks(db, selection.query.user, list(first_copies.values()))
    by_id = {one.entry.id: one for one in marked}
    return [
        _story(own, entries)
        for own in members.values()
        if (entries := [by_id[one.entry_id] for one in own if one.entry_id in by_id])
    ]


def _story(members: list[_Member], entries: list[MarkedEntry]) -> Story:
    """Both lists are newest first."""
    best = best_headline([marked.entry for marked in entries])
    entries = sorted(entries, key=lambda marked: marked.entry is not best)
    return Story(
        id=members[0].story_id,
        title=best.title,
        image_url=next(filter(None, (marked.entry.image_url for marked in entries)), None),
        sources=_sources(members),
        published_at=members[0].published_at,
        entries=entries,
        subject_id=members[0].subject_id,
    )


def _sources(members: list[_Member]) -> int:
    """As in the ranking, a feed stands for one site, however many it links to."""
    by_site = sorted(members, key=lambda member: member.site_key, reverse=True)
    return len(set({member.feed_id: member.site_key for member in by_site}.values()))


async def _of_enough_sites(
    db: Database, selection: Selection, start: StoryPosition, since: datetime, each: int
) -> list[Ranked]:
    """The highest stories, with at most `each` lone ones of a site, however many it has."""
    enough = shares.ENOUGH_SITES * each
    full: dict[int, list[Ranked]] = {}
    while True:
        found = await _ranked(db, selection, start, since, 2 * enough, sieve=True, without=full)
        by_site: defaultdict[int | None, list[Ranked]] = defaultdict(list)
        for one in found:
            by_site[one.site].append(one)
        full |= {
            site: own[:each]
            for site, own in by_site.items()
            if site is not None and len(own) >= each
        }
        kept = [one for one in found if one.site not in full]
        kept += [one for own in full.values() for one in own]
        if len(found) < 2 * enough or len(kept) >= enough:
            return sorted(kept, key=lambda one: (one.rank, one.id), reverse=True)


async def _ranked(
    db: Database,
    selection: Selection,
    start: StoryPosition,
    since: datetime,
    limit: int,
    *,
    sieve: bool,
    without: Collection[int] = (),
) -> list[Ranked]:
    """The stories after `start`, by their entries published `since`, `without` some sites' own.

    They are ranked as they stood at the start's revision, and whether read or not, so that none
    moves between pages. Stories that have merged since then are done once either has been shown.
    A folded subject has the place and the site of its highest story, and is shown by its highest
    wanted one.
    With `sieve`, only those entries can make a story unread. That is told cheaply, where a user who
    has read it all would else cost look-ups for every story.
    """
    arguments = Arguments()
    revision = arguments.bind(start.revision, "bigint")
    after = f"ARRAY[{arguments.bind(start.rank, 'bigint')}, {arguments.bind(start.id, 'bigint')}]"
    is_ahead = f"ARRAY[rank, id] < {after}"
    for held in start.held:
        site, rank, id_ = (arguments.bind(value, "bigint") for value in held)
        is_ahead += f" OR (site = {site} AND (rank, id) <= ({rank}, {id_})) IS TRUE"
    is_wanted = "true"
    if selection.query.read is not None:
        is_wanted = f"""(
            SELECT true FROM entries e
            WHERE e.story_id = candidate AND {selection.condition(arguments)} LIMIT 1
        )"""
    lone_site = "NULL::bigint"
    if start.order is StoryOrder.TOP:
        lone_site = "CASE WHEN min(site_key) = max(site_key) THEN min(site_key) END"
    places = "SELECT *, ARRAY[story_id] AS candidates FROM former"
    if start.fold:
        places = f"""
            SELECT DISTINCT ON (subject) story_id, id, rank, site,
                   bool_or(may_be_wanted) OVER whole AS may_be_wanted,
                   array_agg(story_id) FILTER (WHERE may_be_wanted) OVER whole AS candidates
            FROM (SELECT *, {progress.subject_of("id", revision)} AS subject FROM former) AS told
            WINDOW whole AS (
                PARTITION BY subject ORDER BY rank DESC, id DESC
                ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
            )
            ORDER BY subject, rank DESC, id DESC
        """
    sql = f"""
        WITH of_feeds AS (
            -- A feed stands for one site, however many it links to.
            SELECT story_id, coalesce(old_id, story_id) AS id, min(site_key) AS site_key,
                   max(published_at) AS published_at, bool_or(may_be_wanted) AS may_be_wanted
            FROM {_recent(selection, arguments, since, sieve)} AS recent
            LEFT JOIN {progress.moved_since(revision)} AS moved USING (entry_id)
            WHERE grouped_in <= {revision} GROUP BY 1, 2, feed_id
        ), former AS (
            SELECT story_id, id, {_RANKS[start.order]} AS rank, {lone_site} AS site,
                   bool_or(may_be_wanted) AS may_be_wanted
            FROM of_feeds GROUP BY 1, 2
        )
        SELECT rank, id, shown.story_id, site FROM (
            SELECT * FROM (
                SELECT *, bool_and({is_ahead}) OVER (PARTITION BY story_id) AS is_ahead
                FROM ({places}) AS places
            ) AS places
            WHERE is_ahead AND may_be_wanted
              AND (site = ANY({arguments.bind(list(without), "bigint[]")})) IS NOT TRUE
            ORDER BY rank DESC, id DESC OFFSET 0
        ) AS ranked, LATERAL (
            SELECT candidate AS story_id FROM unnest(candidates) AS candidate
            WHERE {is_wanted} LIMIT 1
        ) AS shown
        ORDER BY rank DESC, id DESC LIMIT {arguments.bind(limit, "bigint")}
    """
    return [Ranked(*row) for row in await db.fetch(sql, *arguments)]


async def _members(db: Database, selection: Selection, story_ids: Sequence[int]) -> list[_Member]:
    """The selected entries, read or not, story by story and newest first. A former id will do."""
    arguments = Arguments([story_ids])
    sql = f"""
        SELECT e.id, e.story_id, e.feed_id, e.site_key, e.published_at, {articles.article("e")},
               {progress.subject_of("e.story_id")}
        FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, place), LATERAL (
            SELECT * FROM entries WHERE story_id = {progress.current_id("asked.id")} OFFSET 0
        ) AS e
        WHERE {_loosened(selection).condition(arguments)}
        ORDER BY place, e.published_at DESC, e.id DESC
    """
    # Two of the stories may have merged since they were ranked.
    return list(dict.fromkeys(_Member(*row) for row in await db.by_key.fetch(sql, *arguments)))


def _recent(selection: Selection, arguments: Arguments, since: datetime, sieve: bool) -> str:
    """A subquery. Copies of an article stay in, as they are of one site and so count once."""
    is_recent = f"story_id IS NOT NULL AND published_at >= {arguments.bind(since, 'timestamptz')}"
    source, may_be_wanted = f"(SELECT * FROM entries WHERE {is_recent}) AS e", "true"
    if selection.feed_ids is not None:
        source = f"""{selection.floors(arguments)} AS f, LATERAL (
            SELECT * FROM entries WHERE feed_id = f.feed_id AND {is_recent} OFFSET 0
        ) AS e"""
    if sieve and selection.query.read is False:
        may_be_wanted = f"""(
            e.id > f.floor AND {selection.sieve(arguments)}
            OR e.id IN (SELECT id FROM {selection.exceptions(arguments)} AS unread)
        )"""
    return f"""(
        SELECT e.id AS entry_id, story_id, e.feed_id, site_key, grouped_in, published_at,
               {may_be_wanted} AS may_be_wanted
        FROM {source} WHERE {_loosened(selection).condition(arguments)}
    )"""


def _loosened(selection: Selection) -> Selection:
    """The same entries, whether read or not."""
    return replace(selection, query=replace(selection.query, read=None, fold=False))


def _stems(title: str) -> set[str]:
    # Shorter words say little, in any language.
    return {stem(word) for word in search_words(title) if len(word) > 3}
