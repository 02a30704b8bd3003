"""Promises on 429, 403 and the other ways in which a site says no."""

import time
from email.utils import formatdate

import pytest

from tests.support.sites import Reply, html, rss, status
from youfeed.admin import actions, publishers
from youfeed.errors import Cause, FetchError
from youfeed.feeds import holds, listing

HOUR, DAY = 3600, 86400


async def follow(app, site, count=1, host="a.test"):
    site["*"] = rss("a")
    ids = [await app.add(site.url(f"/{n}.xml", host)) for n in range(count)]
    site.seen.clear()
    return ids


@pytest.mark.parametrize(
    ("code", "retry_after", "pause"),
    [
        (429, "7200", 2 * HOUR),
        (429, "date", 3 * HOUR),
        (429, "99999999999", 7 * DAY),
        (429, "nonsense", HOUR),
        (503, "7200", 2 * HOUR),
    ],
)
async def test_429_pauses_the_whole_host(make_app, site, code, retry_after, pause):
    app, other = await make_app(), await make_app()
    first, second = await follow(app, site, 2)
    if retry_after == "date":
        retry_after = formatdate(time.time() + pause, usegmt=True)
    site["/0.xml"] = status(code, Retry_After=retry_after)
    await app.poll(first)
    assert await other.poll() == []
    with pytest.raises(FetchError, match="paused"):
        await other.add(site.url("/new.xml", "a.test"))
    assert site.paths() == ["/0.xml"]
    assert await app.wait_of(second) == pytest.approx(pause, abs=15)
    await other.let_pass(pause)
    assert await other.poll(second) == ["unchanged"]


async def test_429_stops_the_requests_that_are_already_queued(make_app, site):
    await follow(await make_app(), site, 8)
    site["*"] = status(429)
    await (await make_app(host_rate=2)).poll()
    assert len(site.seen) == 1


async def test_503_without_retry_after_is_an_ordinary_failure(app, site):
    await follow(app, site, 2)
    site["/0.xml"] = status(503)
    assert await app.poll(1) + await app.poll(2) == ["http_error", "unchanged"]


async def test_the_end_of_a_pause_releases_no_stampede(app, site):
    await follow(app, site, 10)
    site["*"] = status(429, Retry_After="7200")
    await app.poll(1)
    times = sorted(feed["next_poll_at"] for feed in await app.feeds())
    assert (times[-1] - times[0]).total_seconds() > 20


async def test_429s_from_three_siblings_pause_their_parent_domain(app, site):
    for host in (
        "a.blog.test",
        "b.blog.test",
        "c.blog.test",
        "d.blog.test",
        "a.it",
        "b.it",
        "c.it",
    ):
        await follow(app, site, host=host)
    site["*"] = status(429)
    await app.poll(1, 2, 3, 5, 6, 7)
    site["*"] = rss("a")
    assert await app.poll(4) == []
    assert await app.add(site.url(host="d.it"))


async def test_a_week_of_nothing_but_429s_stops_the_feed(app, site):
    await follow(app, site)
    site["*"] = status(429)
    for _ in range(8):
        assert (await app.feed())["state"] != "blocked"
        await app.poll()
        await app.let_pass(DAY)
    assert (await app.feed())["state"] == "blocked"


@pytest.mark.parametrize("code", [401, 403, 451])
async def test_a_refused_feed_rests_24_hours_then_72_and_then_stops(app, site, code):
    await follow(app, site)
    site["*"] = status(code)
    for rest in (DAY, 3 * DAY):
        await app.poll()
        assert await app.wait_of() == pytest.approx(rest, abs=10)
        assert await app.poll() == []
        await app.let_pass(rest)
    await app.poll()
    await app.let_pass(30 * DAY)
    await app.add(site.url("/0.xml", "a.test"), "another user")
    assert await app.poll() == []
    feed = await app.feed()
    assert (feed["state"], feed["next_poll_at"], len(site.requests("/0.xml"))) == (
        "blocked",
        None,
        3,
    )
    site["*"] = rss("a")
    await actions.resume(app.db, listing.Filter(state="blocked"))
    assert await app.poll(early=False) == ["unchanged"]


async def test_three_refused_feeds_rest_and_at_last_stop_the_whole_host(app, site):
    await follow(app, site, 4)
    site["*"] = status(403)
    for state, rest in (("backoff", DAY), ("backoff", 3 * DAY), ("blocked", 30 * DAY)):
        await app.poll(1, 2, 3)
        site.seen.clear()
        await app.poll(4)
        await app.services.auditor.check(site.url("/", "a.test"))
        assert site.seen == []
        assert ((await app.feed(4))["state"], (await app.feed(4))["cause"]) == (
            state,
            "host_refused",
        )
        await app.let_pass(rest)
    site["*"] = rss("a")
    await publishers.unblock(app.db, "a.test")
    assert await app.poll() == ["unchanged"] * 4


async def test_a_success_in_between_spares_the_host(app, site):
    await follow(app, site, 4)
    site["*"], site["/2.xml"] = status(403), rss("a")
    for feed_id in (1, 2, 3, 4):
        await app.poll(feed_id)
    assert await holds.held_hosts(app.db) == []


@pytest.mark.parametrize(("working", "held"), [(0, 1), (1, 0)])
async def test_feeds_that_never_worked_count_only_if_none_ever_did(app, site, working, held):
    await follow(app, site, working)
    site["*"] = status(403)
    await app.import_(*(site.url(f"/typo{n}", "a.test") for n in range(3)))
    await app.poll(early=False)
    assert len(await holds.held_hosts(app.db)) == held


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (status(403), Cause.FORBIDDEN),
        (status(403, cf_mitigated="challenge"), Cause.CHALLENGE),
        (Reply("<html><script>window._cf_chl_opt={}</script>", 503), Cause.CHALLENGE),
        (html("<title>Just a moment...</title>"), Cause.CHALLENGE),
        (html("<title>Under maintenance</title>"), Cause.NOT_A_FEED),
        (status(404), Cause.NOT_FOUND),
    ],
)
async def test_a_challenge_is_told_from_a_ban_and_from_a_failure(app, site, answer, cause):
    await follow(app, site)
    site["*"] = answer
    assert await app.poll() == [cause]
    assert [feed["id"] for feed in await app.feeds(reason=cause)] == [1]
    assert await app.titles() == ["a"]


async def test_410_stops_the_feed(app, site):
    await follow(app, site)
    site["*"] = status(410)
    assert await app.poll() + await app.poll() == ["gone"]
    assert (await app.feed())["state"] == "gone"


async def test_an_outage_of_theirs_backs_off_and_kills_no_feed(app, site):
    await follow(app, site)
    site["*"] = status(500)
    for _ in range(12):
        await app.poll()
    assert 0.9 * DAY - 10 < await app.wait_of() <= DAY
    site["*"] = rss("a")
    await app.let_pass(DAY)
    await app.poll(early=False)
    assert (await app.feed())["state"] == "active" and await app.wait_of() <= HOUR


async def test_an_outage_of_ours_does_not_raise_the_back_off(make_app, site):
    for host in "abcde":
        await follow(await make_app(), site, host=f"{host}.test")
    site.stop()
    for _ in range(4):
        await (app := await make_app()).poll()
    assert max([await app.wait_of(feed_id) for feed_id in range(1, 6)]) <= HOUR
    site.start()
    await app.let_pass(HOUR)
    assert await app.poll(early=False) == ["unchanged"] * 5


async def test_an_opt_out_covers_subdomains_and_can_purge(app, site):
    for host in ("a.test", "blog.a.test", "nota.test"):
        await follow(app, site, host=host)
    assert await publishers.block(app.db, "A.test", purge=True) == publishers.Blocked(
        host="a.test", feeds=2, purged_entries=2
    )
    await app.import_(site.url(host="new.a.test"))
    await app.poll()
    await app.services.auditor.check(site.url(host="a.test"), ignore_robots=True)
    assert [request.host for request in site.seen] == ["nota.test"]
    assert [feed["state"] for feed in await app.feeds()] == [
        "blocked",
        "blocked",
        "active",
        "blocked",
    ]
    await publishers.unblock(app.db, "a.test")
    await app.poll()
    assert await app.titles() == ["a"] * 4


async def test_unblock_leaves_a_host_with_a_similar_name_alone(app, site):
    await follow(app, site, host="lastampa.test")
    site["*"] = status(429)
    await app.poll()
    assert (await publishers.unblock(app.db, "stampa.test")).feeds == 0
    assert (await publishers.unblock(app.db, "lastampa.test")).feeds == 1
