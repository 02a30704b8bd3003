"""Reads RSS, Atom and JSON Feed: decode, repair, lxml, and feedparser behind it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from youfeed.display import size
from youfeed.errors import FormatError, LimitExceeded
from youfeed.formats import markup
from youfeed.formats.encoding import decode, gunzip
from youfeed.formats.feeds import fallback, jsonfeed, xmlfeed
from youfeed.formats.feeds.document import Document
from youfeed.formats.feeds.raw import RawFeed
from youfeed.formats.types import Entry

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
            lenient = fallback.read(text, url)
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
