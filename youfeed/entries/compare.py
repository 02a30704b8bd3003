"""Compares documents with what is stored, cleaning only the items that are new or changed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from youfeed.context import Context
from youfeed.entries.rules.identity import Changes, Fresh, Stored, reconcile
from youfeed.entries.store.comparing import Search
from youfeed.formats.feeds.document import Document
from youfeed.model import Feed
from youfeed.polling.rules import schedule

IMAGE_AGE = timedelta(hours=48)
_LIGHT_ITEMS = 150


class Comparison(NamedTuple):
    changes: Changes | None = None
    revision: int | None = None


async def compare(
    context: Context,
    feed: Feed,
    documents: Mapping[int | None, Document],
    is_covered: Callable[[Stored], bool],
) -> Comparison:
    listing = await context.listing(feed.id)
    items = {
        item.fingerprint ^ (part or 0): (part, document, item)
        for part, document in documents.items()
        for item in document.raw.items
    }
    unchanged = [entry for entry in listing.entries if entry.fingerprint in items]
    others = [entry for entry in listing.entries if entry.fingerprint not in items]
    for entry in unchanged:
        items.pop(entry.fingerprint, None)
    if not items and not any(map(is_covered, others)):
        return Comparison()

    def clean() -> list[Fresh]:
        return [
            Fresh.of(fingerprint, entry, part)
            for fingerprint, (part, document, item) in items.items()
            if (entry := document.clean(item))
        ]

    is_heavy = len(items) > _LIGHT_ITEMS
    fresh = await context.compute(clean, is_heavy=is_heavy)
    if fresh and listing.revision:
        others += await context.departed(_search(feed, fresh, set(listing.ambiguous)))
    changes = await context.compute(
        lambda: reconcile(fresh, unchanged, others, listing.ambiguous, is_covered),
        is_heavy=is_heavy,
    )
    has_news = changes.new or changes.updates or changes.departed
    if not has_news and set(changes.ambiguous) == set(listing.ambiguous):
        return Comparison()
    return Comparison(changes, listing.revision)


def with_new_entries(feed: Feed, changes: Changes | None, now: datetime) -> Feed:
    """The feed once its pace and its wish for pictures have taken the new entries in."""
    new = [item.entry for item in changes.new] if changes else []
    pictureless = [
        min(entry.published_at or now, now) + IMAGE_AGE
        for entry in new
        if entry.url and not entry.image_url
    ]
    wanted_until = max([*pictureless, feed.images_until or now])
    return replace(
        feed,
        pace=schedule.observe(feed.pace, [entry.published_at for entry in new], now),
        images_until=wanted_until if wanted_until > now else None,
        last_entry_at=now if new else feed.last_entry_at,
    )


def tally(context: Context, changes: Changes, now: datetime, *, is_backlog: bool) -> None:
    context.tallies.count("entries:new", len(changes.new))
    context.tallies.count("entries:edited", sum(update.is_visible for update in changes.updates))
    for item in () if is_backlog else changes.new:
        if published_at := item.entry.published_at:
            context.tallies.observe("entry_delay", (now - published_at).total_seconds())


def _search(feed: Feed, fresh: list[Fresh], ambiguous: set[int]) -> Search:
    def telling(key: int | None) -> list[int]:
        return [] if key is None or key in ambiguous else [key]

    keys = [item.keys for item in fresh]
    nameless = [k for k in keys if not telling(k.guid_key) and not telling(k.link_key)]
    return Search(
        feed.id,
        {
            "guid_key": [key for k in keys for key in telling(k.guid_key)],
            "link_key": [key for k in keys for key in telling(k.link_key)],
            "title_key": list({key for k in nameless for key in telling(k.title_key)}),
        },
    )
