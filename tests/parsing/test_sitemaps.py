import gzip

import pytest

from youfeed.errors import FormatError, LimitExceeded
from youfeed.parsing.document import Document
from youfeed.parsing.sitemaps import read_sitemap

URL = "https://g.example/sitemap.xml"
NEWS = """<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:n="n" xmlns:i="i">
<url><i:image><i:loc>https://g.example/a.jpg</i:loc><i:title>Foto</i:title></i:image>
<loc> https://g.example/a?x=1&y=2 </loc><lastmod>2026-05-05</lastmod>
<n:news><n:publication><n:name>Eco</n:name><n:language>it</n:language></n:publication>
<n:publication_date>2026-03-04T10:30:00</n:publication_date><n:title>Ponte</n:title></n:news></url>
<url><loc>https://g.example/b</loc></url></urlset>"""


def pages(body):
    return Document(read_sitemap(body, URL).pages, URL, 300)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_news_sitemap_gives_title_date_and_picture(pack):
    document = pages(pack(NEWS.encode()))
    entry = document.entries[0]
    assert (document.title, entry.title, entry.url) == (
        "Eco",
        "Ponte",
        "https://g.example/a?x=1&y=2",
    )
    assert entry.published_at.isoformat() == "2026-03-04T09:30:00+00:00"
    assert entry.image_url == "https://g.example/a.jpg"


def test_cut_off_sitemap_is_incomplete():
    document = pages(NEWS[:-25].encode())
    assert (len(document.entries), document.raw.complete) == (1, False)


@pytest.mark.parametrize("end", [".html", "/", "/123/", "/index.html", "?a=b#c"])
def test_plain_sitemap_takes_titles_from_addresses(end):
    [entry] = pages(f"# list\r\nhttps://g.example/c/ponte-riaperto{end}\r\n".encode()).entries
    assert entry.title == "Ponte riaperto"


def test_index_lists_news_first_then_the_newest_and_archives_last():
    files = {"tags": "2026-09-01", "old": "2020-01-01", "new": "2026-01-01", "news": ""}
    records = (
        f"<sitemap><loc>/{n}</loc><lastmod>{d}</lastmod></sitemap>" for n, d in files.items()
    )
    index = read_sitemap(f"<sitemapindex>{''.join(records)}</sitemapindex>".encode(), URL)
    assert [c.url.rpartition("/")[2] for c in index.children] == ["news", "new", "old", "tags"]


@pytest.mark.parametrize("body", [b"", b"<html>https://g.example/</html>", b"Not found"])
def test_other_documents_are_refused(body):
    with pytest.raises(FormatError, match="not a sitemap"):
        read_sitemap(body, URL)


def test_more_addresses_than_the_protocol_allows_are_refused():
    with pytest.raises(LimitExceeded, match="50,000"):
        read_sitemap(b"https://g.example/a\n" * 50_001, URL)
