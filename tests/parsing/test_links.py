import html

import pytest

from youfeed.parsing.links import comparable


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("\n https://g.example/a\n", "https://g.example/a"),
        ("../a b", "https://gazzetta.example/a%20b"),
        ("//g.example/a", "https://g.example/a"),
        ("www.g.example/a", "https://www.g.example/a"),
        ("gazzetta.it/a", "https://gazzetta.it/a"),
        ("index.php/a", "https://gazzetta.example/news/index.php/a"),
        ("HTTP://g.example/A", "http://g.example/A"),
        ("https:/g.example/a", "https://g.example/a"),
        ("https://g.examplehttps://g.example/a", "https://g.example/a"),
        (
            "https://archive.example/1/https://g.example/",
            "https://archive.example/1/https://g.example/",
        ),
        ("<![CDATA[https://g.example/a]]>", "https://g.example/a"),
        ("https://user:secret@g.example/a", "https://g.example/a"),
        ("https://g.example/?a=1&amp;b=2&#038;copy=3", "https://g.example/?a=1&b=2&copy=3"),
        ("https://g.example/?utm_source=a&q=%2F+b&x&fbclid=1#p", "https://g.example/?q=%2F+b&x#p"),
        ("https://g.example/a?UTM_Medium=rss#xtor=RSS-1", "https://g.example/a"),
        ("https://g.example/?ref=12&source=ansa", "https://g.example/?ref=12&source=ansa"),
        ("https://g.example/a;JSESSIONID=1F.node2?id=4", "https://g.example/a?id=4"),
        ("https://g.example/a?PHPSESSID=x1&id=4#p", "https://g.example/a?id=4#p"),
        (f"https://g.example/a?t=4&sid={'a1' * 16}", "https://g.example/a?t=4"),
        (f"https://g.example/(S({'a1' * 12}))/a.aspx", "https://g.example/a.aspx"),
        (
            "https://g.example/a;b?sid=412&session=2026",
            "https://g.example/a;b?sid=412&session=2026",
        ),
        ("java\nscript:alert(1)", None),
        ("data:text/html,a", None),
        ("mailto:a@g.example", None),
        ("http://", None),
        ("#", None),
    ],
)
def test_link_is_absolute_and_free_of_trackers(item, written, expected):
    assert item(f"<title>A</title><link>{html.escape(written)}</link>").url == expected


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("<link>javascript:;</link><guid>https://g.example/a</guid>", "https://g.example/a"),
        ('<guid isPermaLink="false">https://g.example/?p=1</guid>', None),
        ("<guid>12345</guid>", None),
        ('<link/><atom:link href="https://g.example/a"/>', "https://g.example/a"),
        ('<enclosure url="https://g.example/a.mp3" type="audio/mpeg"/>', "https://g.example/a.mp3"),
    ],
)
def test_other_places_stand_in_for_a_missing_link(item, inside, expected):
    assert item(f"<title>A</title>{inside}").url == expected


def test_atom_prefers_the_html_alternate(atom):
    entry = atom(
        '<link type="application/pdf" href="/a.pdf"/><link rel="edit" href="/e"/><link href="/a"/>'
    )
    assert entry.url == "https://gazzetta.example/a"


def test_xml_base_applies_at_every_level(atom):
    entry = atom(
        '<link xml:base="2026/" href="a"/>'
        '<content type="html" xml:base="/foto/">&lt;img src="a.jpg"&gt;</content>',
        'xml:base="https://b.example/blog/"',
    )
    assert entry.url == "https://b.example/blog/2026/a"
    assert entry.image_url == "https://b.example/foto/a.jpg"


def test_relative_link_on_a_feed_host_leads_to_the_site(item):
    entry = item("<link>/a</link>", "<link>https://g.example/</link>", "https://feeds.g.example/x")
    assert entry.url == "https://g.example/a"


def test_comparable_ignores_scheme_www_and_trackers():
    assert comparable("http://www.G.example/a/?utm_x=1") == comparable("https://g.example/a")
    assert comparable("https://g.example/?p=1") != comparable("https://g.example/?p=2")
