"""The one clean-up that every reader's raw fields go through."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property, lru_cache

from youfeed.formats import dates, images, links, text
from youfeed.formats.feeds import enclosures, labels
from youfeed.formats.feeds.raw import Item, Markup, RawEntry, RawFeed, Text
from youfeed.formats.types import Entry
from youfeed.hashing import digest

MAX_TITLE = 500
MAX_AUTHOR = 200
MAX_DESCRIPTION = 300
MAX_GUID = 2048
_BORROWED_TITLE = 100
_EMAIL_AND_NAME = re.compile(r"\S+@\S+\s+\((.+)\)|(.+?)\s*[(<]\S+@\S+[)>]")
_HEADLINE_CLEANERS = {
    Markup.PLAIN: text.from_plain,
    Markup.HTML: text.from_html_headline,
    Markup.UNSTATED: text.from_headline,
}


class Document:
    """A feed that has been read. Entries are cleaned on demand, as most are known already."""

    def __init__(self, raw: RawFeed, url: str, excerpt_length: int) -> None:
        self.raw = raw
        self.title = _headline(raw.title) if raw.title else None
        self.site_url = links.absolute(raw.site_url, url)
        self.hub_url = links.absolute(raw.hub_url, url)
        self.self_url = links.absolute(raw.self_url, url)
        self._url = url
        self._excerpt_length = excerpt_length
        self._language = raw.language.strip().lower().replace("_", "-")
        if self._language:
            self._italian = bool(re.match(r"it(?:a|alian|aliano)?\b", self._language))
        else:
            self._italian = any(
                re.match(r"https?://[^/?#]+\.it(?::\d+)?(?:[/?#]|$)", address or "")
                for address in (url, self.site_url)
            )

    @cached_property
    def description(self) -> str | None:
        written = self.raw.description
        if not written or not self._excerpt_length:
            return None
        clean = text.from_plain if written.markup is Markup.PLAIN else text.from_html
        return clean(written.value, MAX_DESCRIPTION) or None

    @cached_property
    def language(self) -> str | None:
        return labels.language_tag(self.raw.language) if self._excerpt_length else None

    @cached_property
    def icon_url(self) -> str | None:
        icons = (links.absolute(icon, self._url) for icon in self.raw.icons)
        return next(filter(None, icons), None) if self._excerpt_length else None

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for entry in map(self.clean, self.raw.items) if entry]

    def clean(self, item: Item) -> Entry | None:
        """None for an item that has nothing to show."""
        raw = item.read()
        url = next(filter(None, (links.absolute(link, raw.base) for link in raw.links)), None)
        title = next(filter(None, map(_headline, raw.titles)), None)
        title = title or _excerpt(raw, _BORROWED_TITLE)
        if not url and not title:
            return None
        keeps_more = self._excerpt_length > 0
        return Entry(
            url=links.without_trackers(url) if url else None,
            title=title,
            summary=_excerpt(raw, self._excerpt_length) if keeps_more else None,
            author=_byline(raw.authors) if keeps_more else None,
            image_url=images.first_real(_pictures(raw, url), raw.base) if keeps_more else None,
            published_at=next(filter(None, map(self.date, raw.dates[:10])), None),
            guid=_guid(raw.guid or ""),
            categories=labels.categories(raw.categories) if keeps_more else (),
            enclosures=enclosures.recordings(raw.attachments, raw.base) if keeps_more else (),
        )

    def date(self, written: str) -> datetime | None:
        return dates.parse_date(written, italian=self._italian, day_first=lambda: self._day_first)

    @cached_property
    def _day_first(self) -> bool:
        proof = dates.writes_day_first(d for item in self.raw.items for d in item.read().dates)
        return self._language != "en-us" if proof is None else proof


def _headline(title: Text) -> str | None:
    return _HEADLINE_CLEANERS[title.markup](title.value, MAX_TITLE) or None


def _guid(written: str) -> str | None:
    if len(written) > MAX_GUID:
        # Not cut short, since two guids may differ at their very end.
        return f"digest:{digest(written)}"
    return text.tidy(written) or None


def _excerpt(raw: RawEntry, limit: int) -> str | None:
    for body in raw.bodies:
        clean = text.from_plain if body.markup is Markup.PLAIN else text.from_html
        if excerpt := clean(body.value, limit):
            return excerpt
    return None


def _byline(authors: list[str]) -> str | None:
    # Cached, because a few authors write most of a feed.
    return _joined(tuple(author[: 3 * MAX_AUTHOR] for author in authors[:20]))


@lru_cache(maxsize=256)
def _joined(authors: tuple[str, ...]) -> str | None:
    names: list[str] = []
    for author in authors:
        if sum(map(len, names)) > MAX_AUTHOR:
            break
        name = text.from_headline(author, MAX_AUTHOR)
        if "@" in name and (match := _EMAIL_AND_NAME.fullmatch(name)):
            name = (match[1] or match[2]).strip('"')
        names.append(name)
    return text.shorten(", ".join(dict.fromkeys(filter(None, names))), MAX_AUTHOR) or None


def _pictures(raw: RawEntry, url: str | None) -> Iterator[images.Picture]:
    yield from raw.pictures
    for body in raw.bodies:
        if body.markup is not Markup.PLAIN:
            yield from images.in_html(body.value, body.base or url)
