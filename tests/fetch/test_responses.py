from datetime import UTC, datetime

import pytest

from youfeed.feeds import candidates
from youfeed.fetch import responses
from youfeed.urls import Url

NOW = datetime(2026, 3, 4, 10, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("Wed, 04 Mar 2026 12:00:00 GMT", 7200),
        ("Wednesday, 04-Mar-26 12:00:00 GMT", 7200),
        ("Wed Mar  4 12:00:00 2026", 7200),
        ("Wed, 04 Mar 2026 09:00:00 GMT", 0),
        ("Fri, 31 Dec 9999 23:59:59 GMT", float("inf")),
        ("soon", None),
        ("-5", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    assert responses.retry_after({"retry-after": value}, NOW) == seconds


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"cache-control": "public, s-maxage=9, max-age=1800"}, 1800),
        ({"cache-control": "max-age=1800", "age": "600"}, 1200),
        ({"cache-control": "no-cache", "expires": "Wed, 04 Mar 2026 12:00:00 GMT"}, 0),
        ({"expires": "Wed, 04 Mar 2026 10:20:00 GMT"}, 1200),
        ({"expires": "0"}, 0),
    ],
)
def test_cache_lifetime(headers, seconds):
    assert responses.cache_lifetime(headers, NOW) == seconds


def test_an_ordinary_page_behind_a_firewall_is_no_challenge():
    page = (
        b'<html><title>News</title><script src="/cdn-cgi/challenge-platform/scripts/jsd/main.js">'
    )
    assert responses.challenger({"server": "cloudflare"}, page) is None
    assert responses.challenger({}, b"<rss><channel><title>Just a moment</title>") is None


@pytest.mark.parametrize(
    ("page", "feed"),
    [
        ("https://medium.com/@ada/a-entry-1f2e", "https://medium.com/feed/@ada"),
        ("https://medium.com/a-magazine", "https://medium.com/feed/a-magazine"),
        ("https://ada.medium.com/", "https://ada.medium.com/feed"),
        ("https://ada.substack.com/p/story", "https://ada.substack.com/feed"),
        ("https://toot.example/@ada/1234", "https://toot.example/@ada.rss"),
        ("https://medium.com/feed/@ada", "None"),
        ("https://giornale.example/cronaca", "None"),
    ],
)
def test_platforms_are_known(page, feed):
    assert str(candidates.by_platform(Url.parse(page))) == feed
