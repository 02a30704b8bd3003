"""JSON Feed 1 and 1.1. Any value may have the wrong type, and is then ignored."""

import json
import re
from functools import partial
from typing import Any

from youfeed.errors import FormatError, LimitExceeded
from youfeed.hashing import digest
from youfeed.parsing.images import Picture, is_picture
from youfeed.parsing.markup import MAX_ELEMENTS
from youfeed.parsing.patterns import pattern
from youfeed.parsing.types import Attachment, Item, Markup, RawEntry, RawFeed, Text

Object = dict[str, Any]

_STRING_OR_LAST_COMMA = pattern(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])', re.DOTALL)


def read(text: str, url: str) -> RawFeed:
    if text.count("{") + text.count("[") > MAX_ELEMENTS:
        raise LimitExceeded(f"it has more than {MAX_ELEMENTS:,} elements")
    try:
        feed = _decode(text[text.index("{") :])
        entries = _objects(feed.get("items"))
        fingerprints = [digest(json.dumps(entry)) for entry in entries]
    except RecursionError:
        raise LimitExceeded("its JSON is nested too deep") from None
    except ValueError:
        raise FormatError("its JSON is malformed or cut off") from None
    names_itself = "jsonfeed.org" in _string(feed, "version")
    looks_like_one = _string(feed, "title") and any("url" in entry for entry in entries)
    if not isinstance(feed.get("items"), list) or not (names_itself or looks_like_one):
        raise FormatError("it is JSON, but not a JSON Feed")
    authors = _authors(feed)
    return RawFeed(
        format="JSON Feed",
        items=[
            Item(fingerprint, partial(_entry, entry, url, authors))
            for fingerprint, entry in zip(fingerprints, entries, strict=True)
        ],
        title=Text(_string(feed, "title"), Markup.PLAIN),
        site_url=_string(feed, "home_page_url"),
        description=Text(_string(feed, "description"), Markup.PLAIN),
        icons=_strings(feed, "icon", "favicon"),
        language=_string(feed, "language"),
        hub_url=next(
            (
                _string(hub, "url")
                for hub in _objects(feed.get("hubs"))
                if _string(hub, "type").lower() in ("websub", "pubsubhubbub")
            ),
            None,
        ),
        self_url=_string(feed, "feed_url"),
    )


def _decode(text: str) -> Any:
    decoder = json.JSONDecoder(strict=False)
    try:
        return decoder.raw_decode(text)[0]
    except ValueError:
        # Feeds made by a template often have a comma after their last item.
        return decoder.raw_decode(_STRING_OR_LAST_COMMA.sub(r"\1", text))[0]


def _entry(item: Object, url: str, inherited_authors: list[str]) -> RawEntry:
    guid = str(item["id"]) if isinstance(item.get("id"), str | int | float) else ""
    attachments = [
        Attachment(_string(file, "url"), _string(file, "mime_type"), str(file.get("size_in_bytes")))
        for file in _objects(item.get("attachments"))
    ]
    attached = [file.url for file in attachments if is_picture(file.url, file.type)]
    tags = item.get("tags")
    return RawEntry(
        base=url,
        guid=guid,
        links=[*_strings(item, "url", "external_url"), guid if guid.startswith("http") else ""],
        titles=[Text(_string(item, "title"), Markup.PLAIN)],
        bodies=[
            _summary(_string(item, "summary")),
            Text(_string(item, "content_html"), Markup.HTML),
            Text(_string(item, "content_text"), Markup.PLAIN),
        ],
        authors=_authors(item) or inherited_authors,
        dates=[
            str(value)
            for key in ("date_published", "date_modified")
            if isinstance(value := item.get(key), str | int)
        ],
        pictures=[Picture(url) for url in (*_strings(item, "image", "banner_image"), *attached)],
        categories=[tag for tag in tags if isinstance(tag, str)] if isinstance(tags, list) else [],
        attachments=attachments,
    )


def _summary(written: str) -> Text:
    """Plain text by the specification, unless a template left its paragraphs' tags around it."""
    is_html = written.lstrip().startswith(("<p>", "<p ", "<div", "<img "))
    return Text(written, Markup.HTML if is_html else Markup.PLAIN)


def _authors(parent: Object) -> list[str]:
    people = _objects(parent.get("authors")) or _objects([parent.get("author")])
    names = [name for person in people for name in _strings(person, "name")]
    return names or _strings(parent, "author")


def _objects(value: object) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _string(parent: Object, key: str) -> str:
    value = parent.get(key)
    return value if isinstance(value, str) else ""


def _strings(parent: Object, *keys: str) -> list[str]:
    return [value for key in keys if (value := _string(parent, key))]
