"""What the readers of subscription lists return."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from youfeed.display import printable
from youfeed.errors import BadUrl
from youfeed.formats.links import absolute, feed_address
from youfeed.formats.text import shorten, tidy
from youfeed.formats.types import Kind, Listed
from youfeed.urls import MAX_URL_LENGTH, Url, readings, redact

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
