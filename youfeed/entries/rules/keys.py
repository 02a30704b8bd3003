"""The two sides of a comparison: an item of a document, and a stored entry."""

from datetime import datetime
from typing import NamedTuple

from youfeed.entries.rules.pages import page_key
from youfeed.formats.links import comparable
from youfeed.formats.types import Entry
from youfeed.hashing import digest


class Keys(NamedTuple):
    """Hashes of all that may identify an entry. They are stored, so their recipe must hold."""

    guid_key: int | None
    link_key: int | None
    title_key: int | None
    text_key: int | None
    dated_at: datetime | None


class Fresh(NamedTuple):
    """An item of the document whose fingerprint we have not stored."""

    fingerprint: int
    entry: Entry
    keys: Keys
    content_key: int
    part: int | None = None
    # Of the categories and enclosures; 0 without any.
    details_key: int = 0
    page_key: int | None = None

    @classmethod
    def of(cls, fingerprint: int, entry: Entry, part: int | None = None) -> "Fresh":
        keys = Keys(
            digest(f"guid {comparable(entry.guid)}") if entry.guid else None,
            digest(comparable(entry.url)) if entry.url else None,
            digest(entry.title) if entry.title else None,
            digest(entry.summary) if entry.summary else None,
            entry.published_at,
        )
        shown = (entry.url, entry.title, entry.summary, entry.author, entry.image_url)
        content_key = digest("\n".join([s or "" for s in shown]))
        details = [*sorted(entry.categories), *(f"{u} {t} {n}" for u, t, n in entry.enclosures)]
        details_key = digest("\n".join(details)) if details else 0
        return cls(fingerprint, entry, keys, content_key, part, details_key, page_key(entry.url))


class Stored(NamedTuple):
    id: int
    fingerprint: int
    keys: Keys
    content_key: int
    published_at: datetime
    first_seen_at: datetime
    is_listed: bool
    part: int | None = None
    details_key: int = 0
    # Read only for the few entries whose keys leave a doubt.
    url: str | None = None
    summary: str | None = None
