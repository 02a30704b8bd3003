import pytest

from youfeed.parsing.feeds import parse_feed

URL = "https://gazzetta.example/news/feed.xml"
NAMESPACES = (
    'xmlns:atom="http://www.w3.org/2005/Atom" xmlns:dc="http://purl.org/dc/elements/1.1/" '
    'xmlns:content="http://purl.org/rss/1.0/modules/content/" '
    'xmlns:media="http://search.yahoo.com/mrss/" xmlns:shop="https://shop.example/ns" '
    'xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"'
)


@pytest.fixture
def rss():
    """The text of an RSS feed, from the insides of its items."""

    def build(*items, channel=""):
        body = "".join(f"<item>{item}</item>\n" for item in items)
        return f"<rss {NAMESPACES}><channel><title>Gazzetta</title>{channel}{body}</channel></rss>"

    return build


@pytest.fixture
def entries():
    def read(document, content_type=None, url=URL):
        body = document.encode() if isinstance(document, str) else document
        return parse_feed(body, url, content_type).entries

    return read


@pytest.fixture
def item(rss, entries):
    """The entry that one RSS item gives."""

    def read(inside, channel="", url=URL):
        [entry] = entries(rss(inside, channel=channel), url=url)
        return entry

    return read


@pytest.fixture
def atom(entries):
    """The entry that one Atom entry gives."""

    def read(inside, attributes="", feed=""):
        [entry] = entries(
            f'<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACES} {attributes}>'
            f"<title>Gazzetta</title>{feed}<entry>{inside}</entry></feed>"
        )
        return entry

    return read
