import io
import json
from datetime import UTC, datetime
from pathlib import Path

import feedparser
import pytest

from youfeed.parsing.feeds import parse_feed

BASE = "https://feeds.example"
CASES = Path(__file__).parent / "cases"
SINGLE_POLL = [p.parent for p in sorted(CASES.glob("*/body")) if not p.with_name("body2").exists()]


@pytest.mark.parametrize("folder", SINGLE_POLL, ids=lambda folder: folder.name)
def test_case_gives_its_entries(folder):
    case = json.loads((folder / "case.json").read_text("utf-8").replace("{base}", BASE))
    feed = parse_feed((folder / "body").read_bytes(), f"{BASE}/news/feed.xml", case["content_type"])
    for entry, expected in zip(feed.entries, case["entries"], strict=True):
        if expected.get("published_at"):
            expected["published_at"] = datetime.fromisoformat(expected["published_at"])
        if "categories" in expected:
            expected["categories"] = tuple(expected["categories"])
        assert {name: getattr(entry, name) for name in expected} == expected


WELL_FORMED = {
    "rss 0.91": """<!DOCTYPE rss PUBLIC "-//Netscape Communications//DTD RSS 0.91//EN"
        "http://my.netscape.com/publish/formats/rss-0.91.dtd"><rss version="0.91"><channel>
        <title>Eco</title><item><title>Uno</title><link>https://e.example/1</link></item>
        </channel></rss>""",
    "rss 1.0": """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
        xmlns="http://purl.org/rss/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/">
        <channel><title>Eco</title><items><rdf:Seq><rdf:li/></rdf:Seq></items></channel>
        <item><title>Uno</title><link>https://e.example/1</link><dc:creator>Ada</dc:creator>
        <dc:date>2026-03-04T10:30:00+01:00</dc:date></item></rdf:RDF>""",
    "rss 2.0": """<rss version="2.0"><channel><title>Eco</title>
        <item><title>Sì &amp; no</title><link>https://e.example/?a=1&amp;b=2</link>
        <description>Città</description><pubDate>Wed, 04 Mar 2026 10:30:00 EST</pubDate></item>
        <item><title><![CDATA[Due]]></title><guid>https://e.example/2</guid>
        <pubDate>4 Mar 26 10:30 -0330</pubDate></item></channel></rss>""",
    "atom 0.3": """<feed version="0.3" xmlns="http://purl.org/atom/ns#"><title>Eco</title>
        <entry><title>Uno</title><link rel="alternate" type="text/html" href="https://e.example/1"/>
        <summary mode="base64" type="text/plain">Q2l0dMOg</summary>
        <issued>2026-03-04T10:30:00Z</issued></entry></feed>""",
    "atom 1.0": """<a:feed xmlns:a="http://www.w3.org/2005/Atom" xml:base="https://e.example/b/">
        <a:title>Eco</a:title><a:entry xml:base="2026/"><a:title>Uno</a:title><a:link href="uno"/>
        <a:author><a:name>Ada</a:name></a:author><a:summary>Breve</a:summary>
        <a:updated>2026-03-04T10:30:00-08:00</a:updated></a:entry></a:feed>""",
}


@pytest.mark.parametrize("document", WELL_FORMED.values(), ids=WELL_FORMED)
def test_feedparser_agrees_on_a_well_formed_feed(document):
    ours = parse_feed(document.encode(), BASE)
    theirs = feedparser.parse(io.BytesIO(document.encode()))
    assert ours.title == theirs.feed.title
    assert ours.entries
    for entry, other in zip(ours.entries, map(dict, theirs.entries), strict=True):
        moment = other.get("published_parsed") or other.get("updated_parsed")
        assert entry.published_at == (moment and datetime(*moment[:6], tzinfo=UTC))
        assert (entry.url, entry.title) == (other["link"], other["title"])
        assert (entry.summary, entry.author) == (other.get("summary"), other.get("author"))
