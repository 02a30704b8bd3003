"""Promises on what a request looks like and where it may go."""

import gzip
import socket
from base64 import b64encode

import pytest

from tests.support.sites import Reply, conditional, html, redirect, rss, status
from youfeed.errors import Cause, FetchError, UsageError
from youfeed.feeds import records
from youfeed.fetch import request_log
from youfeed.reading import subscriptions
from youfeed.urls import Url

AGENT = "YouFeed/2.0 (+https://www.youfeed.it/bot)"


async def failure(adding):
    with pytest.raises(FetchError) as raised:
        await adding
    return raised.value


async def test_the_identity_never_changes_in_answer_to_a_refusal(app, site):
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    site["/feed.xml"] = status(403)
    await app.poll()
    await app.let_pass(86400)
    await app.poll()
    assert len(site.requests()) == 3
    assert {request.headers["User-Agent"] for request in site.seen} == {AGENT}


async def test_a_feeds_own_user_agent_must_contain_the_token(app, site):
    site["/feed.xml"] = rss("a")
    with pytest.raises(UsageError, match="YouFeed"):
        app.services.settings.checked_user_agent("Mozilla/5.0")
    await records.set_user_agent(app.db, await app.add(site.url()), "YouFeed-staging")
    await app.poll()
    assert site.seen[-1].headers["User-Agent"] == "YouFeed-staging"
    site["/robots.txt"] = "User-agent: YouFeed\nDisallow: /"
    await app.let_pass(86400)
    assert await app.poll() == ["disallowed"]


async def test_requests_are_plain_gets_without_cookies_referer_or_cache_busting(app, site):
    site["/old?x=%2F&y=a+b"] = status(302, Location="/feed.xml", Set_Cookie="id=1")
    site["/feed.xml"] = Reply(
        gzip.compress(rss("a").encode()), headers={"Content-Encoding": "gzip"}
    )
    await app.add(site.url("/old?x=%2F&y=a+b", "a.test"))
    await app.poll()
    assert site.paths() == ["/robots.txt", *["/old?x=%2F&y=a+b", "/feed.xml"] * 2]
    for request in site.seen:
        assert request.method == "GET"
        assert set(request.headers) == {"Host", "User-Agent", "Accept", "Accept-Encoding"}
        assert request.headers["Accept"].startswith("application/rss+xml")
        assert request.headers["Accept"].endswith("*/*;q=0.8")
    assert await app.titles() == ["a"]


async def test_there_are_no_hidden_retries(app, site):
    site["/feed.xml"] = Reply(raw=b"")
    assert (await failure(app.add(site.url()))).cause is Cause.CONNECTION
    assert len(site.requests()) == 1


async def test_at_most_10_redirects_are_followed(app, site):
    site["*"] = lambda request: redirect(f"/{int(request.path[1:]) + 1}", 302)
    assert (await failure(app.add(site.url("/0")))).cause is Cause.REDIRECTS
    assert site.paths()[1:] == [f"/{n}" for n in range(11)]


@pytest.mark.parametrize(
    ("location", "path"),
    [
        ("feed.xml", "/a//b/feed.xml"),
        ("c//feed.xml?u=//x#y", "/a//b/c//feed.xml?u=//x"),
        ("../feed.xml", "/a//feed.xml"),
        ("/.//feed.xml", "//feed.xml"),
        ("?rss", "/a//b/old?rss"),
    ],
)
async def test_a_redirect_keeps_the_empty_segments_of_a_path(app, site, location, path):
    site["*"], site["/robots.txt"] = rss("a"), ""
    site["/a//b/old?1"] = redirect(location, 302)
    assert Url.parse(site.url("/a//b/old?1")).join(location).target == path
    await app.add(site.url("/a//b/old?1"))
    assert site.paths()[-1].lstrip("/") == path.lstrip("/")  # The test's server strips them.


async def test_a_feed_is_polled_only_while_followed_and_once_for_all(app, site):
    site["/feed.xml"] = rss("a")
    for user in ("ada", "bea"):
        feed_id = await app.add(site.url(), user)
    await subscriptions.unfollow(app.db, "ada", feed_id)
    await app.poll()
    assert len(site.requests()) == 2
    await subscriptions.unfollow(app.db, "bea", feed_id)
    await app.let_pass(7200)
    assert await app.poll() == []
    assert (await app.feed())["state"] == "unfollowed"


@pytest.mark.parametrize("etag", ['W/"abc-gzip"', "unquoted", '"caff\xe8"', '"caff\xc3\xa8"'])
async def test_validators_go_back_byte_for_byte(app, site, etag):
    modified = "Wednesday, 04-Mar-26 10:30:00 CET"
    site["/feed.xml"] = Reply(rss("a"), headers={"ETag": etag, "Last-Modified": modified})
    await app.add(site.url())
    await app.poll()
    sent = site.seen[-1].headers
    assert (sent["If-None-Match"], sent["If-Modified-Since"]) == (etag, modified)


async def test_only_the_validators_of_a_whole_feed_are_saved(app, site):
    def tagged(body, etag):
        return Reply(body, headers={"ETag": etag})

    site["/feed.xml"] = tagged(rss("a"), "1")
    await app.add(site.url())
    cut_off = b"HTTP/1.1 200 OK\r\nETag: 5\r\nContent-Length: 900\r\n\r\n<rss>"
    for reply in (
        tagged(rss("a"), "2"),
        status(304),
        tagged("<html>Maintenance</html>", "3"),
        tagged(rss("b", "c", "a")[:-60], "4"),
        Reply(raw=cut_off),
        tagged(rss("d", "b", "c", "a"), "2"),
    ):
        site["/feed.xml"] = reply
        await app.poll()
    assert [r.headers["If-None-Match"] for r in site.requests()] == [None, "1", *"22222"]
    assert await app.titles() == ["a", "b", "c", "d"]


async def test_after_a_week_of_304s_one_request_goes_without_validators(app, site):
    site["/feed.xml"] = conditional(rss("a"))
    await app.add(site.url())
    for days in (6, 1, 0):
        await app.let_pass(days * 86400)
        await app.poll()
    assert [request.status for request in site.requests()] == [200, 304, 200, 304]


async def test_cache_headers_and_ttl_lengthen_the_wait_up_to_the_top(app, site):
    entries = [f"<item><title>{n}</title></item>" for n in range(9)]
    site["/feed.xml"] = Reply(rss(*entries), headers={"Cache-Control": "max-age=1500"})
    await app.add(site.url())
    assert 1490 < await app.wait_of() < 1600
    site["/feed.xml"] = conditional(rss(*entries, channel="<ttl>600</ttl>"))
    assert await app.poll() + await app.poll() == ["unchanged", "not_modified"]
    assert 3590 < await app.wait_of() <= 3600


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "[::ffff:127.0.0.1]", "a.test"])
async def test_only_public_addresses_are_fetched(make_app, site, host):
    app = await make_app(allow_networks="")
    assert "YOUFEED_ALLOW_NETWORKS" in str(await failure(app.add(site.url(host=host))))
    assert site.seen == []


async def test_every_hop_passes_the_address_guard(make_app, make_site):
    app = await make_app(allow_networks="127.0.0.1/32")
    outside, inside = make_site(), make_site("127.0.0.2")
    outside["/feed.xml"] = redirect(inside.url())
    outside["/file"] = redirect("file:///etc/hostname")
    assert (await failure(app.add(outside.url()))).cause is Cause.ADDRESS
    assert (await failure(app.add(outside.url("/file")))).cause is Cause.REDIRECTS
    assert inside.seen == []


async def test_the_address_judged_is_the_address_connected_to(make_app, site, monkeypatch):
    answers = iter([["127.0.0.3", "127.0.0.2", "127.0.0.1"]])
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (a, 0)) for a in next(answers)]
    )
    # The first address is not allowed, and nothing listens at the second.
    app = await make_app(resolve="", allow_networks="127.0.0.1/32,127.0.0.2/32")
    site["/feed.xml"] = rss("a")
    await app.add(site.url(host="a.test"))
    await app.services.close()
    assert {row.address for row in await request_log.logged_requests(app.db, "a.test")} == {
        "127.0.0.1"
    }


async def test_every_address_of_a_name_is_tried(make_app, site, monkeypatch):
    found = [(0, 0, 0, "", (f"127.0.0.{n}", 0)) for n in range(12, 0, -1)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: found)
    app = await make_app(resolve="")
    site["/feed.xml"] = rss("a")
    await app.add(site.url(host="a.test"))
    assert site.paths() == ["/robots.txt", "/feed.xml"]


async def test_ipv4_only_refuses_an_ipv6_address(make_app):
    app = await make_app(ipv4_only="on", allow_networks="::1/128")
    assert "IPV4_ONLY" in str(await failure(app.add("http://[::1]:9/feed.xml")))


async def test_certificates_are_verified(app, make_site):
    site = make_site(certificate="a.test")
    site["/feed.xml"] = rss("a")
    assert (await failure(app.add(site.url(host="b.test")))).cause is Cause.TLS
    assert site.seen == []
    await app.add(site.url(host="a.test"))
    assert await app.titles() == ["a"]


async def test_a_body_is_capped_after_decompression(make_app, site):
    app = await make_app(max_body="1MiB")
    site["/feed.xml"] = Reply(
        gzip.compress(b" " * 30_000_000), headers={"Content-Encoding": "gzip"}
    )
    assert "YOUFEED_MAX_BODY" in str(await failure(app.add(site.url())))


async def test_a_request_has_a_deadline(make_app, site):
    site["/feed.xml"] = Reply(rss("a"), delay=3)
    app = await make_app(timeout="1s")
    assert (await failure(app.add(site.url()))).cause is Cause.TIMEOUT


async def test_odd_headers_are_no_obstacle(app, site):
    many = {f"X-{n}": "x" for n in range(200)} | {"Content-Security-Policy": "x" * 20_000}
    site["/start"] = redirect("/citt\xe0.xml", 302)
    site["/citt%E0.xml"] = Reply(rss("a"), headers=many)
    await app.add(site.url("/start"))
    assert await app.titles() == ["a"]


async def test_every_request_is_logged_without_its_password(app, site):
    site["/"] = html(body='<a href="/feed.xml">RSS</a>')
    site["/feed.xml"] = rss("a")
    await app.add(site.url("/", "me:s3cret@a.test"))
    await app.services.close()
    assert site.seen[-1].headers["Authorization"] == f"Basic {b64encode(b'me:s3cret').decode()}"
    log = await request_log.logged_requests(app.db, "a.test")
    assert [(row.url, row.purpose, row.status) for row in log] == [
        (site.url("/robots.txt", "a.test"), "robots", 404),
        (site.url("/", "a.test"), "discovery", 200),
        (site.url("/feed.xml", "a.test"), "discovery", 200),
    ]
    assert log[-1].bytes == len(rss("a")) and log[-1].duration is not None
    assert "s3cret" not in str([log, await app.feeds(), await app.entries()])


async def test_we_keep_an_excerpt_and_never_the_articles_text(app, site):
    text = "parola " * 200 + "segretissimo"
    site["/feed.xml"] = rss(f"<item><title>a</title><description>{text}</description></item>")
    await app.add(site.url())
    assert 250 < len((await app.entries())[0]["summary"]) <= 300
    for (table,) in await app.db.fetch(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    ):
        assert not await app.db.fetch(f"SELECT FROM {table} t WHERE t::text LIKE '%segretiss%'")
