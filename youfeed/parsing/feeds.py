"""Reads RSS, Atom and JSON Feed: decode, repair, lxml, and feedparser behind it."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from youfeed.display import size
from youfeed.errors import FormatError, LimitExceeded
from youfeed.hashing import digest
from youfeed.parsing import jsonfeed, markup, xmlfeed
from youfeed.parsing.document import Document
from youfeed.parsing.encoding import decode, gunzip
from youfeed.parsing.images import Picture, is_picture
from youfeed.parsing.types import Attachment, Entry, Item, Markup, RawEntry, RawFeed, Text

MAX_BODY = 15 * 2**20
MAX_ITEMS = 20_000


@dataclass(frozen=True, slots=True)
class ParsedFeed:
    title: str | None
    site_url: str | None
    entries: list[Entry]


def parse_feed(body: bytes, url: str, content_type: str | None = None) -> ParsedFeed:
    """Read a feed that was fetched from `url`. Raises `FormatError` if it is none."""
    try:
        document = read_feed(body, url, content_type)
    except FormatError as error:
        raise type(error)(f"The document cannot be read as a feed: {error}.") from None
    return ParsedFeed(document.title, document.site_url, document.entries)


def read_feed(
    body: bytes,
    url: str,
    content_type: str | None = None,
    *,
    excerpt_length: int = 300,
    max_body: int = MAX_BODY,
    may_embed: Callable[[str], bool] = bool,
) -> Document:
    """As `parse_feed`, but no entry is cleaned yet, and an error's message is a clause."""
    if len(body) > max_body:
        raise LimitExceeded(f"it is larger than {size(max_body)}")
    decoded = decode(gunzip(body, max_body), content_type)
    raw = _read_text(decoded.text, url)
    if len(raw.items) > MAX_ITEMS:
        raise LimitExceeded(f"it has more than {MAX_ITEMS:,} entries")
    if decoded.repaired:
        raw.repairs = (*raw.repairs, f"a wrongly declared encoding (read as {decoded.encoding})")
    return Document(raw, url, excerpt_length, may_embed)


def _read_text(text: str, url: str) -> RawFeed:
    if re.match(r"[\s\ufeff]*+\{", text):
        return jsonfeed.read(text, url)
    tree = markup.parse(text, xmlfeed.ROOTS, xmlfeed.RECORDS)
    if tree is None:
        if start := re.search(r'\{\s*"version"\s*:\s*"https?:[\\/]+jsonfeed', text[:10_000]):
            return jsonfeed.read(text[start.start() :], url)
        raise FormatError(_what_it_is(text))
    raw = xmlfeed.read(tree, url)
    if "malformed markup" in tree.repairs:
        # libxml2 gives up at some faults, and would silently lose the entries after them.
        found = len(raw.items) if raw else 0
        if found < _entries_written(text):
            lenient = read(text, url)
            if lenient and len(lenient.items) > found:
                return lenient
            if raw:
                raw.complete = False
    if raw is None:
        raise FormatError(_what_it_is(text))
    return raw


def _entries_written(text: str) -> int:
    return len(re.findall(r">\s*+</(?:item|entry)>", text, re.IGNORECASE))


def _what_it_is(text: str) -> str:
    if not text.strip():
        return "it is empty"
    if re.search(r"<(?:!doctype html|html|head|body)\b", text[:5000], re.IGNORECASE):
        return "it is a web page"
    return "it is not RSS, Atom or JSON Feed"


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
