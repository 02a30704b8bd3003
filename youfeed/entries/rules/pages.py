"""What all the spellings of an article's address have in common, for takedowns."""

import re
from contextlib import suppress
from functools import lru_cache

from youfeed.errors import BadUrl
from youfeed.formats.links import comparable
from youfeed.hashing import digest
from youfeed.urls import Url

_EDITION_HOST = re.compile(r"^(?:m|mobile|amp)\.(?=[^/]*\.)")
_EDITION_PATH = re.compile(r"(?:/amp|/index\.(?:html?|php))$")
_EDITION_PARAMETER = re.compile(r"amp(?:=|$)|outputType=amp$")
# Nearly every link has a path that is in its one spelling already, but for a last slash.
_PLAIN = re.compile(r"(https?://\w[\w.:-]{0,260}+)((?:/[\w-][\w.,-]*+)*+)/?", re.A)


def page(link: str) -> str:
    """Wider than an entry's `link_key`: no fragment, mobile or AMP edition, or order of a query."""
    if plain := _PLAIN.fullmatch(link):
        return _without_edition(_site(plain[1]) + plain[2])
    address, _, fragment = link.partition("#")
    with suppress(BadUrl):
        address = str(Url.parse(address))
    path, _, query = comparable(address).partition("?")
    parameters = sorted(p for p in query.split("&") if p and not _EDITION_PARAMETER.match(p))
    # A single-page site routes by the fragment.
    route = f"#{fragment}" if fragment.startswith(("!", "/")) else ""
    return _without_edition(path) + (f"?{'&'.join(parameters)}" if parameters else "") + route


def page_key(link: str | None) -> int | None:
    """It is stored, so its recipe must hold."""
    return digest(page(link)) if link else None


def telling_part(link: str) -> str:
    """Letters and digits that every spelling holds, to narrow a search through all entries."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"xn--[\w-]*", "", page(link)), re.IGNORECASE | re.A)
    return str(max(words, key=len, default=""))


@lru_cache(maxsize=256)
def _site(origin: str) -> str:
    """Cached, because a feed's entries have the same."""
    with suppress(BadUrl):
        origin = str(Url.parse(origin))
    return comparable(origin)


def _without_edition(path: str) -> str:
    return _EDITION_PATH.sub("", _EDITION_HOST.sub("", path))
