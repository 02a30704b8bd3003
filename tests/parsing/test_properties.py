"""Whatever the input, a reader raises only FormatError and returns only what PostgreSQL takes."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.checks import READERS, check
from youfeed.parsing.lists import read_list, write_opml
from youfeed.parsing.text import tidy
from youfeed.parsing.types import Listed

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

FEEDS = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("cases/*/body"))]
SAMPLES = {
    "feed": FEEDS,
    "date": [b"Wed, 04 Mar 2026 10:30:00 +0100", b"mer 04/03/26 10.30 Europe/Rome"],
    "robots": [b"User-agent: *\nAllow: /a*$\nCrawl-delay: 1\nRequest-rate: 1/5\nSitemap: /s"],
    "page": [b'<title>a</title><meta name=a content="b"><link rel=a href=b><a href=rss>c</a>'],
    "link-header": [b'<https://hub.example/>; rel="hub"; type=a; title="b", </a>; rel=self'],
    "sitemap": [
        b"<urlset><url><loc>/a-b</loc><lastmod>2026-03-04</lastmod></url></urlset>",
        b"<sitemapindex><sitemap><loc>/a</loc><lastmod>2026</lastmod></sitemap></sitemapindex>",
    ],
    "list": [
        b'<opml><outline text="a"><outline text="b" xmlUrl="https://a.example/"/></outline></opml>',
        b'name,url,folder\n"a",https://a.example/,b\n',
    ],
}
HAZARDS = [
    *(b"\x00", b"&#0;", b"&amp;#0;", b"%00", b"\\u0000", b"\\ud800", b"&#xD800;", b"\xed\xa0\x80"),
    *(b"\xff", b"<", b">", b'"', b"&", b"<![CDATA[", b"]]>", b"<!--", b"\n", b"[", b"9" * 5000),
]
NAMES = st.text(st.sampled_from("aé&;#<>/\"'=!- \n"), max_size=12).map(tidy).filter(bool)


@pytest.mark.parametrize("reader", READERS)
@seeded
@given(data=st.data())
def test_reader_survives_damage(reader, data):
    body = data.draw(st.sampled_from(SAMPLES[reader]))
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(body)))
        patch = data.draw(st.sampled_from(HAZARDS) | st.binary(max_size=6))
        body = body[:start] + patch + body[start + data.draw(st.integers(0, 8)) :]
    check(reader, body)


@pytest.mark.parametrize("hazard", HAZARDS[:9])
def test_no_field_carries_a_hazard_through(rss, hazard):
    fields = ("title", "link", "guid", "description", "author", "pubDate", "image", "category")
    feed = rss("".join(f"<{name}>/a~b</{name}>" for name in fields))
    keys = ("title", "url", "id", "summary", "author", "image")
    item = ",".join(f'"{key}": "/a~b"' for key in keys)
    for document in (feed, f'{{"title": "a~b", "items": [{{{item}}}]}}'):
        check("feed", document.encode().replace(b"~", hazard))


@seeded
@given(
    title=NAMES, folders=st.lists(st.lists(NAMES, min_size=1, max_size=3).map(tuple), max_size=3)
)
def test_any_title_and_folders_survive_export(title, folders):
    feed = Listed("https://a.example/", title, folders=tuple(set(folders)))
    [again] = read_list(write_opml([feed])).found.values()
    assert (again.title, set(again.folders)) == (title, set(folders))
