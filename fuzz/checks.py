"""What must hold of every reader for any input. Shared by the fuzzer and the property tests."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import datetime

from youfeed.errors import FormatError
from youfeed.parsing.dates import parse_date
from youfeed.parsing.document import Document
from youfeed.parsing.feeds import read_feed
from youfeed.parsing.lists import read_list, write_opml
from youfeed.parsing.pages import read_link_header, read_page
from youfeed.parsing.robots import RobotsRules
from youfeed.parsing.sitemaps import read_sitemap

URL = "https://gazzetta.example/a/feed.xml?b=1"


def check(reader: str, body: bytes) -> None:
    try:
        result = READERS[reader](body)
    except FormatError as error:
        result = str(error)
    _assert_storable(result)


def _feed(body: bytes) -> object:
    return _cleaned(read_feed(body, URL))


def _sitemap(body: bytes) -> object:
    sitemap = read_sitemap(body, URL)
    return sitemap.children, _cleaned(Document(sitemap.pages, URL, 300))


def _cleaned(document: Document) -> object:
    for entry in document.entries:
        assert len(entry.summary or "") <= 300
        for link in (entry.url, entry.image_url, *(file.url for file in entry.enclosures)):
            assert link is None or link.startswith(("http://", "https://"))
    addresses = (document.site_url, document.hub_url, document.self_url, document.icon_url)
    return document.title, document.description, document.language, addresses, document.entries


def _robots(body: bytes) -> object:
    rules = RobotsRules.parse(body, "YouFeed")
    assert RobotsRules.from_text(rules.as_text()) == rules
    return rules.as_text(), rules.matching_rule(URL), rules.spacing


def _list(body: bytes) -> object:
    result = read_list(body)
    assert read_list(write_opml(result.found.values())).found.keys() == result.found.keys()
    return list(result.found.values()), result.skipped


def _assert_storable(value: object) -> None:
    if isinstance(value, str):
        assert b"\x00" not in value.encode()  # Encoding fails on a lone surrogate.
    elif isinstance(value, datetime):
        assert value.tzinfo is not None
    elif isinstance(value, dict):
        _assert_storable(list(value.items()))
    elif isinstance(value, list | tuple):
        for member in value:
            _assert_storable(member)
    elif is_dataclass(value):
        _assert_storable([getattr(value, field.name) for field in fields(value)])


READERS: dict[str, Callable[[bytes], object]] = {
    "feed": _feed,
    "date": lambda body: parse_date(body.decode("utf-8", "surrogateescape")),
    "robots": _robots,
    "page": lambda body: read_page(body, URL),
    "link-header": lambda body: read_link_header(body.decode("utf-8", "surrogateescape"), URL),
    "sitemap": _sitemap,
    "list": _list,
}
