import pytest

from youfeed.parsing.pages import looks_like_html, read_link_header, read_page

URL = "https://g.example/news/"


def page(markup):
    return read_page(markup.encode(), URL)


@pytest.mark.parametrize(
    ("tag", "announces"),
    [
        ('<link rel="alternate" type="application/rss+xml" href="rss">', True),
        ("<LINK REL='Home Alternate' TYPE='application/atom+xml; charset=utf-8' HREF=a>", True),
        ('<link rel="alternate" type="application/feed+json" href="feed://g.example/a">', True),
        ('<link rel="alternate" type="application/json" href="/wp-json/wp/v2/pages/1">', False),
        ('<link rel="alternate" type="text/xml+oembed" href="/oembed?url=a">', False),
        ('<link rel="alternate" hreflang="en" href="/en">', False),
        ('<!-- <link rel="alternate" type="application/rss+xml" href="rss"> -->', False),
    ],
)
def test_only_a_feed_link_announces_a_feed(tag, announces):
    assert any(link.announces_a_feed for link in page(tag).links) is announces


def test_links_follow_the_base():
    assert page('<base href="/b/"><link rel=icon href=i>').link("icon") == "https://g.example/b/i"


def test_anchors_count_by_address_or_short_label():
    anchors = page(
        '<a href="/rss/">Tutti</a><a href="/x"><span><img alt="RSS"></span></a>'
        '<a href="/feedback">Scrivici</a><a href="/sitemap.xml">Mappa</a>'
        '<a href="/y">Perché i feed sono tornati di moda tra i lettori di giornali</a>'
    ).feed_anchors
    assert [anchor.url for anchor in anchors] == ["https://g.example/rss/", "https://g.example/x"]


def test_open_graph_beats_twitter_unless_it_is_a_placeholder():
    markup = '<meta name="twitter:image" content="/t.jpg"><meta property="og:image" content="{}">'
    assert page(markup.format("/o.jpg")).image_url == "https://g.example/o.jpg"
    assert page(markup.format("/placeholder.png")).image_url == "https://g.example/t.jpg"


def test_title_is_decoded_and_is_not_that_of_a_drawing():
    assert read_page(b"<title> Citt\xe0 &amp; co </title>", URL).title == "Città & co"
    assert page("<svg><title>Logo</title></svg>").title == ""


def test_unclosed_formatting_is_not_copied_into_every_paragraph():
    markup = "".join(f"<b id={n}>" for n in range(5000))
    assert page(f"<p>{markup}{'<p>a' * 5000}<a href=/rss>RSS</a>").feed_anchors


def test_link_header_gives_each_link_with_its_parameters():
    hub, feed = read_link_header(
        '<https://hub.example/a,b>; REL=hub; rel=next, <rss>; title="a, \\"b\\"; <c>"; '
        'rel="alternate self"; type=application/rss+xml, <javascript:a>; rel=hub, junk',
        URL,
    )
    assert (hub.url, hub.relations) == ("https://hub.example/a,b", ("hub",))
    assert (feed.url, feed.label, feed.announces_a_feed) == (f"{URL}rss", 'a, "b"; <c>', True)


def test_feed_with_a_title_does_not_look_like_html():
    assert looks_like_html(b"<!DOCTYPE HTML><title>a</title>")
    assert not looks_like_html(b"<rss><channel><title>a</title>")


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("<title>Новости</title>".encode("cp1251"), "text/html; charset=windows-1251"),
        ("<meta charset=koi8-r><title>Новости</title>".encode("koi8-r"), "text/html"),
        ("<title>Новости</title>".encode("utf-16"), "text/html; charset=utf-8"),
        ("<title>Новости</title>".encode(), None),
        ("<title>Новости</title>é".encode()[:-1], "text/html; charset=utf-8"),
    ],
)
def test_page_is_decoded_by_its_mark_its_header_or_its_own_word(body, content_type):
    assert read_page(body, URL, content_type).title == "Новости"


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<link rel="Shortcut Icon" href="/a.ico">', "https://g.example/a.ico"),
        ("<link rel=icon href=/a><link rel=icon sizes=192x192 href=/b>", "https://g.example/b"),
        ("<link rel=icon href=/a><link rel=apple-touch-icon href=/b>", "https://g.example/b"),
        ('<link rel=icon href="data:,"><link rel=mask-icon href=/a.svg>', None),
    ],
)
def test_icon_is_the_largest_that_the_page_names(markup, expected):
    assert page(markup).icon_url == expected
