"""The one clean-up that every reader's raw fields go through."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property

from youfeed.formats import dates, images, links, text
from youfeed.formats.feeds import authors, enclosures, excerpts, labels
from youfeed.formats.feeds.raw import Item, Markup, RawEntry, RawFeed, Text
from youfeed.formats.patterns import pattern
from youfeed.formats.types import Entry
from youfeed.hashing import digest

MAX_TITLE = 500
MAX_DESCRIPTION = 300
MAX_GUID = 2048
_BORROWED_TITLE = 100
# How many entries are compared to find a logo.
_SAMPLE = 10
_LONG_SAMPLE = 100_000
# For more than these, reading the sample once costs less than searching its markup for each.
_FEW_PICTURES = 2
_NEVER_ESCAPED = pattern(r"[\w.-]+", re.ASCII)
_HEADLINE_CLEANERS = {
    Markup.PLAIN: text.from_plain,
    Markup.HTML: text.from_html_headline,
    Markup.UNSTATED: text.from_headline,
}


class Document:
    """A feed that has been read. Entries are cleaned on demand, as most are known already."""

    def __init__(
        self, raw: RawFeed, url: str, excerpt_length: int, may_embed: Callable[[str], bool] = bool
    ) -> None:
        """`may_embed` judges the addresses of pictures, icons and recordings."""
        self.raw = raw
        self.title = _headline(raw.title) if raw.title else None
        self.site_url = links.absolute(raw.site_url, url)
        self.hub_url = links.absolute(raw.hub_url, url)
        self.self_url = links.absolute(raw.self_url, url)
        self._url = url
        self._may_embed = may_embed
        self._pictures_judged = 0
        # The items that were read in search of a logo, so that cleaning need not read them again.
        self._sample_read: dict[int, RawEntry] = {}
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
        return self._first_embeddable(icons) if self._excerpt_length else None

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for entry in map(self.clean, self.raw.items) if entry]

    def clean(self, item: Item) -> Entry | None:
        """None for an item that has nothing to show."""
        raw = self._sample_read.get(item.fingerprint) or item.read()
        url = next(filter(None, (links.absolute(link, raw.base) for link in raw.links)), None)
        own_title = next(filter(None, map(_headline, raw.titles)), None)
        title = own_title or excerpts.excerpt(raw.bodies, _BORROWED_TITLE, None, self.title)
        if not url and not title:
            return None
        url = url and links.shareable(url)
        published_at = self.published_at(raw)
        guid = _guid(raw.guid or "")
        if not self._excerpt_length:
            return Entry(url=url, title=title, published_at=published_at, guid=guid)
        recordings = enclosures.recordings(raw.attachments, raw.base)
        return Entry(
            url=url,
            title=title,
            summary=excerpts.excerpt(raw.bodies, self._excerpt_length, own_title, self.title),
            author=authors.byline(raw.authors),
            image_url=self._picture(raw, url, is_episode=bool(recordings)),
            published_at=published_at,
            guid=guid,
            categories=labels.categories(raw.categories),
            enclosures=tuple(file for file in recordings if self._may_embed(file.url)),
        )

    def published_at(self, raw: RawEntry) -> datetime | None:
        return next(filter(None, map(self.date, raw.dates[:10])), None)

    def date(self, written: str) -> datetime | None:
        return dates.parse_date(written, italian=self._italian, day_first=lambda: self._day_first)

    def _picture(self, raw: RawEntry, url: str | None, *, is_episode: bool) -> str | None:
        own = (picture for picture in _pictures(raw, url) if not self._is_logo(picture.url))
        # A podcast's cover is its episodes' picture too.
        covers = raw.pictures if is_episode else ()
        return self._first_embeddable(images.first_real(some, raw.base) for some in (own, covers))

    def _first_embeddable(self, urls: Iterator[str | None]) -> str | None:
        return next((url for url in urls if url and self._may_embed(url)), None)

    def _is_logo(self, url: str) -> bool:
        return url in self.raw.icons or (self._may_be_repeated(url) and url in self._logos)

    def _may_be_repeated(self, url: str) -> bool:
        """Spares a poll with one new entry the reading of ten, which is a tenth of its cost."""
        self._pictures_judged += 1
        if self._pictures_judged > _FEW_PICTURES or self._sample_markup is None:
            return True
        name = max(_NEVER_ESCAPED.findall(url[-200:].rpartition("/")[2]), key=len, default="")
        return self._sample_markup.count(name.encode()) > 1

    @cached_property
    def _sample(self) -> list[Item]:
        items = self.raw.items
        return items[:: max(len(items) // _SAMPLE, 1)][:_SAMPLE]

    @cached_property
    def _sample_markup(self) -> bytes | None:
        """None if there is none, or too much to look through for every picture."""
        markup = b"".join(item.markup() for item in self._sample if item.markup)
        return markup if 0 < len(markup) < _LONG_SAMPLE else None

    @cached_property
    def _logos(self) -> set[str]:
        sample = [(item.fingerprint, item.read()) for item in self._sample]
        self._sample_read = dict(sample)
        return images.logos([_pictures(raw) for _, raw in sample])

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


def _pictures(raw: RawEntry, url: str | None = None) -> Iterator[images.Picture]:
    yield from raw.pictures
    for body in raw.bodies:
        if body.markup is not Markup.PLAIN:
            yield from images.in_html(body.value, body.base or url)
