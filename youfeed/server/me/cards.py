"""A card: one piece of news as the page shows it, whether a story or a single entry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import urlsplit

from youfeed import feeds, users
from youfeed.db.database import Database
from youfeed.entries import Entry
from youfeed.feeds import Summary
from youfeed.stories.rules.sites import site_of
from youfeed.users import MarkedEntry, Subscription
from youfeed.users.types import MAX_MARKED_AT_ONCE


class Report(NamedTuple):
    entry: Entry
    source: Summary


@dataclass(frozen=True)
class Card:
    entry: Entry
    source: Summary
    picture: str | None
    # One report from each of the other sites.
    others: list[Report]
    # Reading a card reads all its entries, while saving it keeps just one.
    covers: list[int]
    kept: int
    read: bool
    saved: bool


async def of_entries(db: Database, user: str, entries: Iterable[MarkedEntry]) -> list[Card]:
    return await of_groups(db, user, [[entry] for entry in entries])


async def of_groups(db: Database, user: str, groups: Sequence[Sequence[MarkedEntry]]) -> list[Card]:
    """A group is a story's entries, the best headline first."""
    ids = {marked.entry.feed_id for group in groups for marked in group}
    followed = await users.subscriptions(db, user, feeds.Filter(ids=list(ids)))
    sources = {own.feed.id: as_named(own) for own in followed}
    # A saved entry's feed, or one of the catalogue, need not be followed.
    if others := list(ids.difference(sources)):
        sources |= {feed.id: feed for feed in await feeds.listing(db, feeds.Filter(ids=others))}
    # A feed may have been merged away between the two queries.
    present = ([marked for marked in group if marked.entry.feed_id in sources] for group in groups)
    return [_card(group, sources) for group in present if group]


def as_named(own: Subscription) -> Summary:
    """The feed under the reader's own title, if they gave it one."""
    return replace(own.feed, title=own.custom_title or own.feed.title)


def name_of(feed: Summary) -> str:
    return feed.title or host_of(feed)


def host_of(feed: Summary) -> str:
    """Of the feed's own address: the site that a feed names could be anybody's."""
    return (urlsplit(feed.url).hostname or "").removeprefix("www.")


def _card(group: Sequence[MarkedEntry], sources: dict[int, Summary]) -> Card:
    by_site: dict[str, Report] = {}
    for marked in group:
        report = Report(marked.entry, sources[marked.entry.feed_id])
        by_site.setdefault(site_of(report.entry.url, host_of(report.source)), report)
    first, *others = by_site.values()
    kept = next((marked for marked in group if marked.saved), group[0])
    return Card(
        entry=first.entry,
        source=first.source,
        picture=next(filter(None, (marked.entry.image_url for marked in group)), None),
        others=others,
        covers=[marked.entry.id for marked in group[:MAX_MARKED_AT_ONCE]],
        kept=kept.entry.id,
        read=all(marked.read for marked in group),
        saved=kept.saved,
    )
