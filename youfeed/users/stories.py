"""The front page: the stories that a query's entries belong to.

All that a story shows comes from the entries that the query selects, so nothing of a private feed
reaches those who do not follow it.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from youfeed import stories
from youfeed.db.database import Database
from youfeed.errors import NotFound
from youfeed.users.rules.headlines import best_headline
from youfeed.users.store import stories as store
from youfeed.users.store import timelines
from youfeed.users.store.selections import Selection, select
from youfeed.users.store.stories import Member
from youfeed.users.types import (
    STORIES_A_PAGE,
    MarkedEntry,
    Query,
    Story,
    StoryOrder,
    StoryPage,
    StoryPosition,
)

_TOP_WITHIN = timedelta(hours=48)
_LATEST_WITHIN = timedelta(days=7)
# With many feeds a page of `latest` is found in so little, and the week need not be read.
_FIRST_LOOK = timedelta(hours=4)


async def front_page(
    db: Database,
    query: Query,
    order: StoryOrder = StoryOrder.TOP,
    limit: int = STORIES_A_PAGE,
    start: StoryPosition | None = None,
) -> StoryPage:
    """`query.read` chooses the stories that have such an entry. Each comes with all its entries."""
    start = start or StoryPosition(order, db.now(), await stories.revision(db))
    selection = await select(db.by_key, query)
    is_top = start.order is StoryOrder.TOP
    oldest = start.at - (_TOP_WITHIN if is_top else _LATEST_WITHIN)
    places = []
    if not is_top:
        since = max(oldest, store.time_of(start) - _FIRST_LOOK)
        places = await store.ranked(db, selection, start, since, limit + 1, sieve=False)
    if len(places) <= limit:
        places = await store.ranked(db, selection, start, oldest, limit + 1, sieve=True)
    found = await _stories(db, selection, [story_id for story_id, _ in places[:limit]])
    return StoryPage(found, places[limit - 1][1] if len(places) > limit else None)


async def story(db: Database, query: Query, story_id: int) -> Story:
    """By any id that it has had."""
    selection = await select(db.by_key, query)
    if not (found := await _stories(db, selection, [story_id])):
        raise NotFound(f"There is no story {story_id}.")
    return found[0]


async def _stories(db: Database, selection: Selection, story_ids: Sequence[int]) -> list[Story]:
    members: defaultdict[int, list[Member]] = defaultdict(list)
    for member in await store.members(db, selection, story_ids):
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


def _story(members: list[Member], entries: list[MarkedEntry]) -> Story:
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
    )


def _sources(members: list[Member]) -> int:
    """As in the ranking, a feed stands for one site, however many it links to."""
    by_site = sorted(members, key=lambda member: member.site_key, reverse=True)
    return len(set({member.feed_id: member.site_key for member in by_site}.values()))
