"""feedparser's lenient parser, for markup that lxml made little or nothing of."""

import io
import re
from functools import partial
from typing import Any

from youfeed.formats.feeds.raw import Attachment, Item, Markup, RawEntry, RawFeed, Text
from youfeed.formats.images import Picture, is_picture
from youfeed.hashing import digest

# feedparser reads about 5 MB a second at best, and far less of hostile input.
MAX_LENGTH = 2**20


def read(text: str, url: str) -> RawFeed | None:
    if len(text) > MAX_LENGTH:
        return None
    import feedparser  # Slow to import and seldom needed.

    # It would expand a DTD's entities without limit, and open a plain string as a file or URL.
    safe = re.sub(r"<!(?=ENTITY|DOCTYPE)|<\?xml[^<>]*>", "", text, flags=re.IGNORECASE)
    try:
        parsed = feedparser.parse(
            io.BytesIO(safe.encode("utf-8", "ignore")),
            sanitize_html=False,
            resolve_relative_uris=False,
        )
    except Exception:  # It lets through whatever its parsers raise.
        return None
    if not parsed.entries:
        return None
    is_atom = parsed.get("version", "").startswith("atom")
    inherited = parsed.feed.get("author") if is_atom else None
    return RawFeed(
        format="Atom" if is_atom else "RSS",
        items=[
            Item(digest(repr(entry)), partial(_entry, entry, url, inherited))
            for entry in parsed.entries
        ],
        title=Text(parsed.feed.get("title") or ""),
        site_url=parsed.feed.get("link"),
        language=parsed.feed.get("language") or "",
        description=Text(parsed.feed.get("subtitle") or ""),
        icons=[
            icon
            for icon in (
                parsed.feed.get("icon"),
                parsed.feed.get("image", {}).get("href"),
                parsed.feed.get("logo"),
            )
            if icon
        ],
        repairs=("malformed markup",),
    )


def _entry(entry: Any, url: str, inherited_author: str | None) -> RawEntry:
    def strings(*keys: str) -> list[str]:
        # dict.get, as feedparser's own look-up warns and swaps one date for the other.
        return [value for key in keys if isinstance(value := dict.get(entry, key), str)]

    enclosures = [link for link in entry.get("links", ()) if link.get("rel") == "enclosure"]
    media = [*entry.get("media_content", ()), *entry.get("media_thumbnail", ())]
    attached = [
        *(_attachment(item, "url", "filesize") for item in media),
        *(_attachment(link, "href", "length") for link in enclosures),
    ]
    return RawEntry(
        base=url,
        guid=next(iter(strings("id")), None),
        # A guid that is no address also ends up in "link".
        links=[link for link in strings("link") if "/" in link],
        titles=[Text(title) for title in strings("title")],
        bodies=[
            Text(body, Markup.HTML)
            for body in (*strings("summary"), *(c.get("value") for c in entry.get("content", ())))
            if body
        ],
        authors=strings("author")
        or [entry.get("source", {}).get("author") or inherited_author or ""],
        dates=strings("published", "updated"),
        pictures=[Picture(file.url) for file in attached if is_picture(file.url, file.type)],
        categories=[tag.get("label") or tag.get("term") or "" for tag in entry.get("tags", ())],
        attachments=attached,
    )


def _attachment(element: Any, address: str, size: str) -> Attachment:
    return Attachment(*(element.get(name) or "" for name in (address, "type", size)))
