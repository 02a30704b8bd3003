"""What the readers return."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from youfeed.display import printable
from youfeed.errors import BadUrl
from youfeed.parsing.images import Picture
from youfeed.parsing.links import absolute, feed_address
from youfeed.parsing.patterns import pattern
from youfeed.parsing.text import shorten, tidy
from youfeed.urls import MAX_URL_LENGTH, Url, readings, redact


class Kind(StrEnum):
    FEED = "feed"
    SITEMAP = "sitemap"


class Enclosure(NamedTuple):
    """A sound or video file, with its media type and its size in bytes."""

    url: str
    type: str
    length: int | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """An article as its feed tells it, cleaned."""

    url: str | None = None
    title: str | None = None
    summary: str | None = None
    author: str | None = None
    image_url: str | None = None
    published_at: datetime | None = None
    guid: str | None = None
    categories: tuple[str, ...] = ()
    enclosures: tuple[Enclosure, ...] = ()


@dataclass(frozen=True, slots=True)
class Hints:
    """What a feed's document asks of its pollers. Hours are in UTC, and Monday is 0."""

    ttl: float = 0
    skip_hours: tuple[int, ...] = ()
    skip_days: tuple[int, ...] = ()
    # sy:updatePeriod, which is only a guess: WordPress writes "hourly" into every feed.
    update_period: float = 0


@dataclass(frozen=True, slots=True)
class Listed:
    """One line of a subscription list."""

    source: str
    title: str | None = None
    site_url: str | None = None
    folders: tuple[tuple[str, ...], ...] = ()
    kind: Kind = Kind.FEED


# What nobody writes in a sentence about HTML: a tag to open with, an attribute, or an entity.
_SURELY_HTML = pattern(r"""\A\s*+<(?:!|\w++[\s/>])|<\w++\s++[\w-]++=["']|<br ?/>|</p>|&#?\w++;""")


class Markup(StrEnum):
    PLAIN = "plain"
    HTML = "html"
    UNSTATED = "unstated"


class Text(NamedTuple):
    value: str
    markup: Markup = Markup.UNSTATED
    # The xml:base of the pictures in it. Without one they belong to the entry's page.
    base: str | None = None

    def plain_by_default(self) -> "Text":
        """For a field that its format defines as text, though some publishers put HTML in it."""
        if self.markup is Markup.UNSTATED and not _SURELY_HTML.search(self.value):
            return self._replace(markup=Markup.PLAIN)
        return self


class Attachment(NamedTuple):
    url: str
    type: str = ""
    length: str = ""


@dataclass(slots=True)
class RawEntry:
    """Lists hold the candidates for a field, best first."""

    base: str
    guid: str | None = None
    links: list[str] = field(default_factory=list)
    titles: list[Text] = field(default_factory=list)
    bodies: list[Text] = field(default_factory=list)
    authors: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)


class Item(NamedTuple):
    """An entry that is read only if its fingerprint is new to us."""

    fingerprint: int
    read: Callable[[], RawEntry]
    # Its markup, where that is much cheaper to have than the entry.
    markup: Callable[[], bytes] | None = None


@dataclass(slots=True)
class RawFeed:
    format: str
    items: list[Item]
    title: Text | None = None
    site_url: str | None = None
    language: str = ""
    description: Text | None = None
    icons: list[str] = field(default_factory=list)
    hub_url: str | None = None
    self_url: str | None = None
    hints: Hints = field(default_factory=Hints)
    repairs: tuple[str, ...] = ()
    # False when entries may be missing, so that their absence means nothing.
    complete: bool = True


_MAX_NAME = 500
MAX_FOLDERS = 100


class Skipped(NamedTuple):
    line: int
    text: str
    cause: str

    def __str__(self) -> str:
        return f"Skipped line {self.line} ({self.text}): {self.cause}."


@dataclass(slots=True)
class Subscriptions:
    found: dict[Url, Listed] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    _first_lines: dict[Url, int] = field(default_factory=dict)

    def add(
        self,
        line: int,
        source: str,
        title: str = "",
        site_url: str = "",
        folder: tuple[str, ...] = (),
        kind: Kind = Kind.FEED,
    ) -> None:
        source = tidy(source)
        if len(source) > MAX_URL_LENGTH:
            self.skip(line, source, f"it is longer than {MAX_URL_LENGTH} characters")
            return
        try:
            url = feed_address(readings(source)[0])
        except BadUrl as error:
            self.skip(line, source, f"not a web address: {error.problem}")
            return
        path = tuple(filter(None, map(_name, folder)))
        folders = (path,) if path else ()
        if not (known := self.found.get(url)):
            site = absolute(site_url, "")
            self.found[url] = Listed(source, _name(title) or None, site, folders, kind)
            self._first_lines[url] = line
        elif len(known.folders) >= MAX_FOLDERS:
            self.skip(line, source, f"the feed is in {MAX_FOLDERS} folders already")
        elif path and path not in known.folders:
            self.found[url] = replace(known, folders=known.folders + folders)
        else:
            self.skip(line, source, f"a repeat of line {self._first_lines[url]}")

    def skip(self, line: int, text: str, cause: str) -> None:
        self.skipped.append(
            Skipped(line, printable(redact(tidy(text[:MAX_URL_LENGTH]))[:200]), cause)
        )


def _name(text: str) -> str:
    return shorten(tidy(text[: 20 * _MAX_NAME]), _MAX_NAME)
