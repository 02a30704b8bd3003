import pytest

from tests.support.command import until
from tests.support.sites import conditional, html, item, redirect, rss, status
from youfeed.admin import actions, housekeeping, publishers, record, reports
from youfeed.admin.overviews import Coverage
from youfeed.admin.record import Operator
from youfeed.admin.reports import Spread
from youfeed.alerts.webhooks import Event
from youfeed.db.paging import Window
from youfeed.errors import UsageError, YoufeedError
from youfeed.feeds import holds, listing

FORBIDDING = "User-agent: *\nDisallow: /"


async def recorded(app, **about):
    found = await record.browse_record(app.db, Window(), **about)
    return [(row.action, row.note) for row in found.rows]


@pytest.mark.parametrize("suffix", ["it", "*.co.uk", "https://blogspot.com/"])
async def test_a_public_suffix_cannot_be_blocked(app, suffix):
    with pytest.raises(UsageError, match="public suffix"):
        await publishers.block(app.db, suffix)
    assert await holds.held_hosts(app.db) == []


async def test_a_purge_refuses_an_articles_address(app):
    for given in ("https://a.test/cronaca/x", "a.test/x", "a.test/?p=1"):
        with pytest.raises(UsageError, match="takedown"):
            await publishers.block(app.db, given, purge=True)
    assert (await publishers.block(app.db, "https://a.test/", purge=True)).host == "a.test"


async def test_a_preview_counts_what_a_block_covers_and_hints_at_what_it_misses(app, site):
    site["*"] = rss("a", "b")
    for host, user in (("a.test", "ada"), ("www.a.test", "ada"), ("www.a.test", "bo")):
        await app.add(site.url(f"/{host}.xml", host), user)
    whole = await publishers.preview_block(app.db, "a.test")
    assert (whole.covers, whole.hint) == (Coverage(2, ["a.test", "www.a.test"], 2, 2, 4), None)
    assert "block a.test" in (await publishers.preview_block(app.db, "www.a.test")).hint
    assert "spelling" in (await publishers.preview_block(app.db, "aa.test")).hint
    assert await holds.held_hosts(app.db) == await recorded(app) == []
    assert [(await publishers.block(app.db, "a.test")).feeds for _ in range(2)] == [2, 2]


async def test_resume_has_robots_txt_read_again_and_rechecks_are_no_polls(app, site):
    site["/robots.txt"], site["/feed.xml"] = FORBIDDING, rss("a")
    await app.import_(site.url())
    assert await app.poll() == ["disallowed"]
    site["/robots.txt"] = ""
    await actions.resume(app.db, listing.Filter(ids=[1]))
    assert await app.poll(early=False) == ["updated"]
    assert site.paths() == ["/robots.txt", "/robots.txt", "/feed.xml"]
    await app.services.metrics.save()
    day = await reports.last_day(app.db)
    assert (day.polls, day.failures) == (1, {})


async def test_the_last_days_figures(app, site):
    site["/feed.xml"], site["/bad"] = conditional(rss("a")), status(404)
    await app.import_(site.url(), site.url("/bad"))
    await app.poll()
    await app.poll(1)
    site["/feed.xml"] = rss("a", item("b", age=4000))
    await app.poll(1)
    await app.services.metrics.save()
    day = await reports.last_day(app.db)
    assert (day.polls, day.share_of_304s, day.failures) == (4, 0.25, {"not_found": 1})
    assert day.entry_delay == Spread(7200, 7200, 7200) and day.webhook_lag is None


@pytest.mark.parametrize(("answer", "cause"), [(html(), "not_a_feed"), (status(404), "not_found")])
async def test_a_move_warns_of_an_address_known_not_to_be_a_feed(app, site, answer, cause):
    site["/new"] = answer
    await app.import_(site.url("/old"))
    with pytest.raises(YoufeedError):
        await app.add(site.url("/new"))
    await app.services.close()  # Completes the request log.
    await app.let_pass(3600)
    moved = await actions.move(app.db, app.services.mover, "1", site.url("/new"))
    assert cause in moved.warning and moved.feed.url == site.url("/new")
    assert not (await actions.move(app.db, app.services.mover, "1", site.url("/untried"))).warning


async def test_the_record_shows_on_subdomains_and_feeds_and_survives_a_merge(app, site):
    await app.import_(*(site.url(host=host) for host in ("www.a.test", "b.a.test", "c.test")))
    await publishers.block(app.db, "a.test", purge=True, by=Operator(note="Letter of 4 March"))
    await actions.move(app.db, app.services.mover, "2", site.url("/2", "b.a.test"))
    asked = [("purge", "Letter of 4 March"), ("block", "Letter of 4 March")]
    assert await recorded(app, host="www.a.test", feed_id=1) == asked
    assert await recorded(app, host="a.test") == [("move", None), *asked]
    assert await recorded(app, host="c.test") == []
    await app.move(2, site.url(host="c.test"))
    assert await recorded(app, host="c.test", feed_id=3) == [("move", None)] * 2


async def test_erasing_a_user_takes_their_private_address_out_of_the_record(app, site):
    await app.import_(site.url("/private"), user="ada")
    await app.move(1, site.url("/private2"))
    await app.services.user_data.erase("ada")
    assert await recorded(app) == []


async def test_feeds_are_found_by_title_host_or_address_without_case_and_accents(app, site):
    site["/feed.xml"] = rss("a", title="Città di Forlì")
    await app.add(site.url(host="romagna.test"))
    await app.import_("url,title", "https://b.test/rss/società,Però", user="ada")
    for search, ids in [
        *((words, [1]) for words in ("FORLI citta", "Romagna.test", "/feed.xml")),
        *((words, [2]) for words in ("pero", "società", "https://b.test/rss")),
        *((words, []) for words in ("_", "forli b.test")),
    ]:
        assert [feed["id"] for feed in await app.feeds(search=search)] == ids, search


def test_the_command_line_records_notes_lists_users_and_hides_tokens(youfeed, site):
    private = site.url("/feed.xml?token=s3cret", "a.test")
    site["*"] = rss("a")
    youfeed("add", private, "--user", "ada")
    site["*"] = status(403)
    outputs = [youfeed(*c) for c in (("poll", private), ("feeds",), ("log", "a.test", "--json"))]
    assert all("token=***" in o.stdout and "s3cret" not in o.stdout + o.stderr for o in outputs)
    assert private in youfeed("export").stdout
    assert youfeed.json("users") == [{"user": "ada", "subscriptions": 1}]
    youfeed("resume", private, "--note", "Allow-listed")
    [row] = youfeed.json("record", "--feed", "1")
    assert (row["action"], row["via"], row["note"]) == ("resume", "command line", "Allow-listed")


async def test_resume_reads_the_robots_txt_that_forbade_a_redirect(app, site):
    site["a.test/feed.xml"] = redirect(site.url(host="b.test"), 302)
    site["b.test/robots.txt"], site["b.test/feed.xml"] = FORBIDDING, rss("a")
    await app.import_(site.url(host="a.test"))
    assert await app.poll() == ["disallowed"]
    site["b.test/robots.txt"] = ""
    await app.db.execute("UPDATE poll_states SET reason = 'Other words.'")
    await app.let_pass(601)  # For the failure to be forgotten.
    await actions.resume(app.db, listing.Filter(ids=[1]))
    assert await app.poll(early=False) == ["updated"]


async def test_unblock_restarts_feeds_that_redirect_to_the_host_or_under_it(app, site):
    site["a.test/feed.xml"] = redirect(site.url(host="www.b.test"), 302)
    await app.import_(site.url(host="a.test"))
    await publishers.block(app.db, "b.test")
    assert await app.poll() == ["opted_out"]
    await app.db.execute("UPDATE poll_states SET reason = 'Other words.'")
    assert [(await publishers.unblock(app.db, host)).feeds for host in ("bb.test", "b.test")] == [
        0,
        1,
    ]


async def test_counts_by_state_agree_with_the_listings(app, site):
    site["/ok"], site["/gone"] = rss("a"), status(410)
    await app.import_(site.url("/ok"), site.url("/gone"), site.url("/ok", "out.test"))
    await app.import_(site.url("/offered"), user=None)
    await app.poll()
    await app.import_(site.url("/late"))
    await publishers.block(app.db, "out.test")
    await app.let_pass(120)
    report = await reports.status(app.db, app.services.settings)
    counted = {state: number for state, number in report["states"].items() if number}
    assert counted == {"active": 2, "gone": 1, "blocked": 1, "unfollowed": 1}
    assert report["overdue"] == 1
    for state, number in counted.items():
        assert [feed["state"] for feed in await app.feeds(state=state)] == [state] * number


async def test_a_lag_that_has_passed_still_shows_in_the_last_day(app, site):
    await actions.add_webhook(app.db, site.url("/hook"), [Event.CHANGES], Operator())
    await app.import_(site.url(host="a.test"))
    await publishers.block(app.db, "a.test")
    await app.let_pass(200)
    await housekeeping.sample_lags(app.db, app.services.metrics, of_stories=False)
    await actions.remove_webhook(app.db, 1, Operator())
    await app.services.metrics.save()
    assert (await reports.last_day(app.db)).webhook_lag.most == 300


def test_the_services_log_hides_tokens(youfeed, site):
    site["*"] = status(403)
    youfeed("import", "-", stdin=site.url("/feed.xml?token=s3cret"))
    service = youfeed.serve(log_format="json")
    until(lambda: "token=***" in service.output())
    assert "s3cret" not in service.output()
