"""What every feed reader returns: fields as they were written, not yet cleaned."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from youfeed.formats.images import Picture
from youfeed.formats.patterns import pattern
from youfeed.formats.types import Hints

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
