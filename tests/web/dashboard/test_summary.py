"""The summary that an operator sends to a webmaster is true, or is not given."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.web.dashboard.test_pages import get, post, text_of
from youfeed.errors import UsageError
from youfeed.fetch import request_log

PAGE = "/hosts/a.test"


@pytest.fixture
async def then(app):
    """The second within which a.test got its one request."""
    moment = (app.db.now() - timedelta(days=2)).replace(second=0, microsecond=0)
    await app.db.execute(
        """
        INSERT INTO requests (at, day, host, address, method, url, purpose, status)
        VALUES ($1, 0, 'a.test', '192.0.2.1', 'GET', 'https://a.test/rss', 'feed', 200)
        """,
        moment + timedelta(seconds=0.4),
    )
    return moment


def typed(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%S}"


def line(moment, client="192.0.2.9"):
    return f'{client} - - [{moment:%d/%b/%Y:%H:%M:%S %z}] "GET /rss HTTP/1.1" 200 5 "-" "YouFeed"'


async def form_of(app, **query):
    page = LexborHTMLParser(await (await app.http.get(PAGE, params=query)).text())
    fields = page.css(f'form[action="{PAGE}"] input')
    return {field.attributes["name"]: field.attributes["value"] or "" for field in fields}


async def test_both_ends_at_a_requests_second_take_it_in(app, then):
    period = {"since": typed(then), "until": typed(then)}
    assert "1 request, peak 1 a second to any one host name" in await get(app, PAGE, **period)
    saved = await app.http.get(f"{PAGE}/requests.csv", params=period)
    assert "https://a.test/rss" in await saved.text()


async def test_another_zone_moves_only_the_times_that_were_typed_with_it(app, then):
    form = await form_of(app, since=typed(then), until=typed(then)) | {"tz": "Europe/Rome"}
    rome = then.astimezone(ZoneInfo("Europe/Rome"))
    for ends in (typed(then), typed(then).removesuffix(":00"), typed(rome)):
        page = await get(app, PAGE, **form | {"since": ends, "until": ends})
        assert f"to {rome:%Y-%m-%d %H:%M:%S} (Europe/Rome): 1 request," in page


async def test_a_mistyped_zone_keeps_the_times_and_gives_no_summary(app, then):
    query = {"since": typed(then), "until": typed(then), "tz": "Europe/Roma"}
    assert query.items() <= (await form_of(app, **query)).items()
    page = await get(app, PAGE, **query)
    assert "is no time zone" in page and "Summary" not in page


async def test_a_time_beyond_the_log_is_never_replaced_in_silence(app, then):
    old = then - timedelta(days=20)
    answer = await app.http.get(PAGE, params={"since": typed(old), "until": typed(old)})
    for page in (await text_of(answer), await post(app, "/host", pasted=f"a.test {line(old)}")):
        assert "over 14 days ago" in page and "Summary" not in page
    assert "says nothing of the time before" in await get(app, PAGE, since=typed(old))
    assert "says nothing" not in await get(app, PAGE, since="14d")
    assert "in the future" in await get(app, PAGE, since=typed(then + timedelta(days=3)))
    with pytest.raises(UsageError, match="over 14 days ago"):
        await request_log.logged_requests(app.db, "a.test", None, old)


async def test_our_log_tells_which_host_a_pasted_line_is_of(app, then):
    for pasted in (
        f"access.log:{line(then)}",
        line(then, "crawl.youfeed.example"),
        f"web1.hosting.example {line(then)}",
        f"www.a.test:443 {line(then)}",
    ):
        page = await post(app, "/host", pasted=pasted)
        assert "on a.test and its subdomains" in page and ": 1 request," in page
