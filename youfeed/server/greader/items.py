"""Entries as the protocol's items, in JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any

from youfeed.display import to_json
from youfeed.entries import Entry
from youfeed.server.greader import ids
from youfeed.server.greader.ids import FeedStream, Label, State, Stream
from youfeed.users import MarkedEntry, Subscription


@dataclass(frozen=True)
class Contents:
    """A page of a stream."""

    stream: Stream
    title: str
    updated: datetime
    entries: Sequence[MarkedEntry]
    # By feed. A saved entry may be of a feed that the user has left.
    subscriptions: Mapping[int, Subscription]
    continuation: str | None = None


def write(contents: Contents) -> bytes:
    document = {
        "id": contents.stream.id,
        "title": contents.title,
        "direction": "ltr",
        "updated": int(contents.updated.timestamp()),
        "items": [
            _item(marked, contents.subscriptions.get(marked.entry.feed_id))
            for marked in contents.entries
        ],
    }
    if contents.continuation:
        document["continuation"] = contents.continuation
    return to_json(document).encode()


def title_of(subscription: Subscription) -> str:
    return subscription.custom_title or subscription.feed.title or subscription.feed.url


def states(marked: MarkedEntry) -> list[State]:
    return [State.READING_LIST, *[State.READ] * marked.read, *[State.STARRED] * marked.saved]


def html(entry: Entry) -> str:
    """All that we keep of an article: its picture, its excerpt and the way to its publisher."""
    paragraphs = []
    if entry.image_url:
        source = escape(entry.image_url)
        paragraphs.append(f'<img src="{source}" alt="" referrerpolicy="no-referrer">')
    if entry.summary:
        paragraphs.append(escape(entry.summary, quote=False))
    if entry.url:
        paragraphs.append(f'<a href="{escape(entry.url)}">{escape(_site_of(entry))}</a>')
    return "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)


def _item(marked: MarkedEntry, subscription: Subscription | None) -> dict[str, Any]:
    entry = marked.entry
    arrived = ids.microseconds(entry.first_seen_at)
    labels = [Label(folder).id for folder in subscription.folders] if subscription else []
    links = [{"href": entry.url, "type": "text/html"}] if entry.url else []
    content = {"content": html(entry)}
    return {
        "id": ids.of_entry(entry.id),
        "title": entry.title or "",
        "author": entry.author or "",
        "published": int(entry.published_at.timestamp()),
        "updated": int((entry.edited_at or entry.published_at).timestamp()),
        # Apps send these back as `ot` and `ts`.
        "crawlTimeMsec": str(arrived // 1000),
        "timestampUsec": str(arrived),
        "categories": [state.id for state in states(marked)] + labels,
        # Apps differ in which of each pair they read.
        "alternate": links,
        "canonical": links,
        "summary": content,
        "content": content,
        "enclosure": [
            {"href": file.url, "type": file.type} | ({"length": file.length} if file.length else {})
            for file in entry.enclosures
        ],
        "origin": {
            "streamId": FeedStream(entry.feed_id).id,
            "title": title_of(subscription) if subscription else _site_of(entry),
            "htmlUrl": (subscription and subscription.feed.site_url) or "",
        },
    }


def _site_of(entry: Entry) -> str:
    return (entry.url or "").partition("://")[2].partition("/")[0].removeprefix("www.")
