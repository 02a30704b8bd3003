from datetime import UTC, datetime

import pytest

from youfeed.admin.overviews import Clues, read_clues

TIME = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)
AGENT = '"YouFeed/2.0 (+https://www.youfeed.it/bot)"'
LINE = f'192.0.2.1 - - [04/Mar/2026:10:30:00 +0100] "GET /feed.xml HTTP/1.1" 200 5 "-" {AGENT}'


@pytest.mark.parametrize(
    ("pasted", "clues"),
    [
        (" A.it ", Clues("a.it")),
        ("https://www.a.it/feed?x=1", Clues("www.a.it")),
        (LINE, Clues(None, TIME, "/feed.xml")),
        (f"www.a.it:443 {LINE}", Clues("www.a.it", TIME, "/feed.xml")),
        (f"access.log:{LINE}", Clues(None, TIME, "/feed.xml")),
        (f"access.log: {LINE}", Clues(None, TIME, "/feed.xml")),
        (f"logs/b.it.log.1:7:www.a.it:443 {LINE}", Clues("www.a.it", TIME, "/feed.xml")),
        (LINE.replace("192.0.2.1", "crawl.youfeed.it"), Clues(None, TIME, "/feed.xml")),
        ('access.log:{"host": "a.it", "at": "2026-03-04T09:30:00Z"}', Clues("a.it", TIME)),
        ("2026-03-04T09:30:00Z warning poll url=https://a.it/rss.xml", Clues("a.it", TIME)),
        (f"{AGENT} came to a.it", Clues("a.it")),
        ("two words", Clues()),
    ],
)
def test_a_host_and_a_time_are_read_from_what_is_pasted(pasted, clues):
    assert read_clues(pasted) == clues
