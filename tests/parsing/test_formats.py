import json

import pytest

from youfeed.parsing import feeds
from youfeed.parsing.feeds import read_feed
from youfeed.parsing.types import Hints

URL = "https://gazzetta.example/feed"


def test_extensions_do_not_displace_the_entrys_own_fields(item):
    entry = item(
        "<media:title>x</media:title><itunes:title>x</itunes:title><shop:title>x</shop:title>"
        '<atom:link rel="self" href="/x"/><shop:link>/x</shop:link><dc:date>2020-01-01</dc:date>'
        "<media:description>x</media:description><itunes:author>x</itunes:author>"
        "<source><title>x</title></source><related><item><title>x</title></item></related>"
        "<title>Titolo</title><link>/a</link><description>Testo</description>"
        "<author>Ada</author><pubDate>2026-03-04</pubDate>"
    )
    assert (entry.title, entry.summary, entry.author) == ("Titolo", "Testo", "Ada")
    assert (entry.url, entry.published_at.year) == ("https://gazzetta.example/a", 2026)


@pytest.mark.parametrize(
    "creator",
    [
        '<d:creator xmlns:d="https://purl.org/dc/elements/1.1">Ada</d:creator>',
        '<dc:creator xmlns:dc="http://dublincore.example/">Ada</dc:creator>',
        "<dc:creator>Ada</dc:creator>",
    ],
)
def test_extension_is_known_by_its_namespace_or_its_usual_prefix(entries, creator):
    feed = f"<rss><channel><item><title>A</title>{creator}</item></channel></rss>"
    assert entries(feed)[0].author == "Ada"


@pytest.mark.parametrize(
    "feed",
    [
        '<rss xmlns="https://cms.example/"><channel><item><title>A</title></item></channel></rss>',
        '<rss><channel xmlns="x"><item xmlns=""><title>A</title></item></channel></rss>',
        "<rss><channel><items><item><title>A</title></item></items></channel></rss>",
        "<rss><channel/><item><title>A</title></item></rss>",
        "<channel><item><title>A</title></item></channel>",
        "<feed><entry><title>A</title></entry></feed>",
    ],
)
def test_items_are_found_in_unusual_frames(entries, feed):
    assert [entry.title for entry in entries(feed)] == ["A"]


def test_atom_entry_inherits_the_feeds_author(atom):
    assert atom("<title>A</title>", feed="<author><name>Ada</name></author>").author == "Ada"


def test_json_feed_ignores_values_of_the_wrong_type(entries):
    items = [
        None,
        {"id": 7, "url": "/a", "title": ["x"], "content_text": "a <b> c", "authors": "x"},
        {"id": "https://g.example/b", "content_html": "<p>B\0</p>", "date_published": 1772616600},
    ]
    feed = {"version": "https://jsonfeed.org/version/1", "author": {"name": "Ada"}, "items": items}
    first, second = entries(json.dumps(feed), "text/html")
    assert (first.guid, first.title, first.author) == ("7", "a <b> c", "Ada")
    assert (second.url, second.title, second.published_at.year) == (
        "https://g.example/b",
        "B",
        2026,
    )


def test_channel_gives_its_hub_and_polling_hints(rss):
    channel = (
        '<ttl>30</ttl><atom:link rel="hub" href="https://hub.example/"/>'
        "<skipHours><hour>24</hour><hour>x</hour></skipHours><skipDays><day>Sunday</day></skipDays>"
    )
    document = read_feed(rss(channel=channel).encode(), URL)
    assert document.hub_url == "https://hub.example/"
    assert document.raw.hints == Hints(1800, (0,), (6,))


def test_fingerprint_changes_only_with_its_own_item(rss):
    before, after = (
        read_feed(rss("<title>A</title>", f"<title>{title}</title>").encode(), URL).raw.items
        for title in "BC"
    )
    assert before[0].fingerprint == after[0].fingerprint
    assert before[1].fingerprint != after[1].fingerprint


def test_excerpt_length_zero_keeps_titles_and_links_only(rss):
    feed = rss("<title>A</title><description>B</description><author>C</author>")
    [entry] = read_feed(feed.encode(), URL, excerpt_length=0).entries
    assert (entry.title, entry.summary, entry.author) == ("A", None, None)


def test_fallback_reads_the_same_fields(rss):
    feed = rss('<title>A & B</title><link>/a</link><enclosure url="/a.jpg" type="image/jpeg">')
    raw = feeds.read_with_feedparser(feed, URL).items[0].read()
    assert (raw.titles[0].value, raw.links, raw.pictures[0].url) == ("A & B", ["/a"], "/a.jpg")


def test_json_feed_may_have_trailing_commas(entries):
    feed = '{"version": "https://jsonfeed.org/version/1", "items": [{"title": "a,]",},],}'
    assert [entry.title for entry in entries(feed)] == ["a,]"]
