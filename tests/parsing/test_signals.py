import pytest

from tests.support.sites import item, rss
from youfeed.parsing.feeds import read_feed
from youfeed.parsing.pages import read_page
from youfeed.parsing.signals import Limits, read_signals

ACCESS = 'xmlns:a="http://www.bloglines.com/about/specs/fac-1.0"'
ITUNES = 'xmlns:i="http://www.itunes.com/dtds/podcast-1.0.dtd"'


@pytest.mark.parametrize(
    ("tags", "excerpt", "pictures"),
    [
        ("noindex, follow", None, True),
        ("none", None, True),
        ("max-snippet:-1, max-image-preview:large, max-video-preview:0", None, True),
        ("max-snippet:many, max-snippet:, max-snippet:" + "9" * 5000, None, True),
        ("NoSnippet", 0, True),
        ("max-snippet:0,max-image-preview:none", 0, False),
        ("MAX-SNIPPET : 50 ; Max-Image-Preview: NONE", 50, False),
        ("noindex noimageindex max-snippet:7", 7, False),
        ("max-snippet:80, max-snippet:9, max-snippet:-1", 9, True),
        ("max-snippet:80\nnosnippet", 0, True),
        ("max-image-preview:large, noimageindex", None, False),
        ("googlebot: nosnippet", None, True),
        ("googlebot: noindex, nosnippet, max-image-preview:none", None, True),
        ("googlebot:max-snippet:5", None, True),
        ("notyoufeed: nosnippet\nyoufeed-news: nosnippet", None, True),
        ("googlebot: noindex\nnosnippet", 0, True),
        ("noimageindex, googlebot: nosnippet", None, False),
        ("bingbot: nosnippet, YOUFEED : noindex, max-snippet:20", 20, True),
        ("youfeed/1.0: nosnippet", 0, True),
        ("*: nosnippet", 0, True),
        ("unavailable_after: 25 Jun 2030 15:00:00 PST, nosnippet", 0, True),
        ("unavailable_after: Friday, 25-Jun-30 15:00:00 GMT, noimageindex", None, False),
        ("unavailable_after: 2030-06-25T15:00:00+01:00, max-snippet:3", 3, True),
        ("googlebot: unavailable_after: Fri, 25 Jun 2030 15:00:00 PST, nosnippet", None, True),
        ("data-nosnippet, nosnippets", None, True),
    ],
)
def test_the_strictest_directive_for_us_or_for_all_holds(tags, excerpt, pictures):
    assert Limits.of(read_signals(tags, "YouFeed")) == (excerpt, pictures)


@pytest.mark.parametrize("most", [1, 2, 5, 11, 12, 13])
def test_an_excerpt_is_no_longer_than_asked_with_its_ellipsis(most):
    assert len(Limits(most).cut("Frana in via Roma, strada chiusa") or "") <= most


@pytest.mark.parametrize(
    ("head", "pictures"),
    [
        ('<meta name="robots" content="index"><meta name="ROBOTS" content="NoImageIndex">', False),
        ('<meta name="youfeed" content="index,\n max-image-preview:none">', False),
        ('<meta name="googlebot" content="noimageindex">', True),
    ],
)
def test_every_meta_for_us_counts(head, pictures):
    page = read_page(f"<html><head>{head}</head>".encode(), "https://a.test/")
    assert Limits.of(page.signals("googlebot: noindex", "YouFeed")).pictures is pictures


@pytest.mark.parametrize(
    ("feed", "signals"),
    [
        (
            rss("a", channel=f'<a:restriction {ACCESS} relationship="Deny"/>'),
            ("access:restriction",),
        ),
        (rss("a", channel='<access:restriction relationship="deny"/>'), ("access:restriction",)),
        (rss("a", channel=f'<a:restriction {ACCESS} relationship="allow"/>'), ()),
        (rss("a", channel=f"<i:block {ITUNES}> Yes </i:block>"), ("itunes:block",)),
        (rss("a", channel=f"<i:block {ITUNES}>no</i:block>"), ()),
        (rss(item("a", extra=f"<i:block {ITUNES}>yes</i:block>")), ()),
    ],
)
def test_a_feed_may_ask_not_to_be_listed(feed, signals):
    assert read_feed(feed.encode(), "https://a.test/feed").raw.signals == signals
