"""Finding a dead feed's successor, for the operator and for a reader who adds its site again."""

from datetime import timedelta

import pytest

from tests.support.papers import casino, codes, paced, paper
from tests.support.sites import alternate, html, rss, status
from youfeed.admin.remedies import Repairer
from youfeed.feeds.repair import home_of


async def repair(app, *ids, dry_run=False):
    services = app.services
    repairer = Repairer(app.db, services.discovery, services.mover, dry_run=dry_run)
    return [one async for one in repairer.repair(ids)]


async def age_searches(app):
    """Their answers are still remembered, but are over 10 minutes old."""
    await app.db.execute(
        """
        UPDATE key_values SET value = jsonb_set(value, '{memory,0}', to_jsonb($1::text))
        WHERE value ? 'memory'
        """,
        (app.db.now() - timedelta(minutes=11)).isoformat(),
    )


async def redesign(app, site, *paths, answer=None):
    site["/"], site["/nuovo/rss"] = html(alternate("/nuovo/rss")), rss("both", "only-new")
    for path in paths or ["/feed.xml"]:
        site[path] = answer or status(404)
    await app.poll()
    site.seen.clear()


@pytest.mark.parametrize("answer", [status(404), status(410), html()])
async def test_a_feed_moves_to_the_successor_that_its_site_announces(app, site, answer):
    site["/feed.xml"] = rss("only-old", "both")
    await app.add(site.url(), "anna")
    await redesign(app, site, answer=answer)
    [shown] = await repair(app, 1, dry_run=True)
    assert (shown.outcome, shown.new_url) == ("would_move", site.url("/nuovo/rss"))
    assert (await app.feed())["url"] == site.url()
    assert [one.outcome for one in await repair(app, 1)] == ["moved"]
    await app.poll(early=False)
    assert ((await app.feed())["state"], await codes(app)) == ("active", [])
    assert await app.titles(user="anna") == ["both", "only-new", "only-old"]
    assert not site.requests()


async def test_a_frozen_feed_moves_to_the_live_one_beside_it(app, site):
    site["/feed.xml"], site["/b.xml"] = (
        paced(1, silent=960),
        paper(title="Il Giornale", host="g.test"),
    )
    site["/"] = html(alternate("/feed.xml") + alternate("/b.xml"))
    await app.add(site.url(), publish=True)
    await repair(app, 1)
    await app.poll()
    assert ((await app.feed())["url"], await codes(app)) == (site.url("/b.xml"), [])


async def test_each_section_gets_its_own_successor_or_none_from_one_search(app, site):
    for path, title in (("/sport.xml", "Giornale"), ("/7.xml", "Giornale - Olimpiadi")):
        site[path] = rss("a", title=title)
        await app.add(site.url(path))
    await redesign(app, site, "/sport.xml", "/7.xml")
    site["/"] = html(alternate("/nuovo/rss") + alternate("/nuovo/sport"))
    site["/nuovo/sport"] = rss("b")
    done = {one.id: one for one in await repair(app, 1, 2)}
    assert done[1].new_url == site.url("/nuovo/sport") and len(site.requests("/")) == 1
    assert (done[2].outcome, len(done[2].candidates)) == ("no_successor", 2)


@pytest.mark.parametrize("kind", ["elsewhere", "guessed", "frozen"])
async def test_any_other_feed_is_only_a_candidate(app, site, kind):
    site["/old.xml"] = rss("a")
    await app.add(site.url("/old.xml", "giornale.test"), "anna")
    await redesign(app, site, "/old.xml")
    other = site.url("/feed/", "other.test" if kind == "elsewhere" else "giornale.test")
    site["/"] = html("" if kind == "guessed" else alternate(other))
    site["/feed/"] = paced(1, silent=960 if kind == "frozen" else 0)
    [done] = await repair(app, 1)
    assert (done.outcome, [one.url for one in done.candidates]) == ("no_successor", [other])
    await app.add(site.url("/", "giornale.test"), "bruno")
    assert await codes(app) == ["moved"]


@pytest.mark.parametrize("kind", ["refused", "secret", "working", "changed hands"])
async def test_some_feeds_are_not_repaired_and_cost_no_search(app, site, kind):
    path = "/feed.xml?token=abc" if kind == "secret" else "/feed.xml"
    site[path] = paper()
    await app.add(site.url(path), "anna")
    await redesign(app, site, path, answer=casino() if kind == "changed hands" else None)
    site[path] = {"refused": status(403), "working": paper()}.get(kind, status(404))
    await app.poll()
    site.seen.clear()
    assert [one.outcome for one in await repair(app, 1)] == ["skipped"] and not site.seen
    await app.add(site.url("/"), "bruno")
    assert (await app.feed())["url"] == site.url(path)


@pytest.mark.parametrize("is_imported", [False, True])
async def test_a_reader_who_adds_the_site_again_repairs_it_for_all(app, site, is_imported):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("only-old", "both")
    await (app.import_ if is_imported else app.add)(site.url("/"), user="anna")
    await app.poll()
    await redesign(app, site)
    await age_searches(app)
    assert await app.add(site.url("/"), "bruno") == 1
    feed = await app.feed()
    assert (feed["url"], feed["followers"], feed["state"]) == (site.url("/nuovo/rss"), 2, "active")
    assert await app.titles(user="anna") == ["both", "only-new", "only-old"]
    assert await app.titles(user="bruno") == ["both", "only-new"]
    assert site.paths() == ["/", "/nuovo/rss"] and await codes(app) == []


async def test_adding_a_broken_site_over_and_over_searches_it_once(app, site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    await app.import_(site.url("/"), user="anna")
    await app.poll()
    site["/feed.xml"] = status(404)
    await app.poll()
    await age_searches(app)
    site.seen.clear()
    for reader in ("bruno", "carla", "dario"):
        assert await app.add(site.url("/"), reader) == 1
    assert len(site.requests("/")) == 1 and len(site.paths()) == len(set(site.paths()))


@pytest.mark.parametrize(
    ("host", "page"), [("blog.giornale.test", "/"), ("giornale.test", "/~eva/")]
)
async def test_a_strangers_page_on_the_same_site_repairs_nothing(app, site, host, page):
    site["/feed.xml"] = rss("a")
    await app.add(site.url(host="giornale.test"), "anna")
    await redesign(app, site)
    site[host + page], site["/~eva/rss"] = html(alternate("/~eva/rss")), rss("spam")
    await app.add(site.url(page, host), "eva")
    assert await app.titles(user="anna") == ["a"] and await codes(app) == ["moved"]


@pytest.mark.parametrize(
    ("feed", "named", "home"),
    [
        ("https://a.it/rss.xml", None, "https://a.it/"),
        ("https://a.it/blog/rss.xml", "http://a.it/blog/", "https://a.it/blog/"),
        ("https://a.it/rss.xml", "https://b.it/", "https://a.it/"),
        ("https://a.it/rss.xml", "https://a.it/rss.xml", "https://a.it/"),
        ("https://rss.a.it/1.xml", None, "https://a.it/"),
        ("https://feeds.feedburner.com/a", "https://www.a.it/", "https://www.a.it/"),
    ],
)
def test_the_page_that_is_searched(feed, named, home):
    assert str(home_of(feed, named)) == home


async def test_the_commands_show_warnings_and_remedy_them(app, site, youfeed):
    site["/feed.xml"], site["/b.xml"] = rss("only-old", "both"), paper()
    await app.add(site.url())
    await app.add(site.url("/b.xml"))
    site["/b.xml"] = casino()
    await redesign(app, site)
    [feed] = youfeed.json("feeds", "--warning", "moved")
    assert feed["last_entry_at"] and [list(one) for one in feed["warnings"]] == [
        ["code", "message", "url"]
    ]
    assert "1 changed_hands, 1 moved" in youfeed("status").stdout
    assert "`youfeed accept`" in youfeed("show", "2").stdout
    assert "would move" in youfeed("repair", "--warning", "moved", "--dry-run").stdout
    assert [one["outcome"] for one in youfeed.json("repair", "1", "2")] == ["skipped", "moved"]
    assert youfeed.json("accept", "2")["title"] == "Migliori Casino"
    assert await app.feeds(unwell=True) == []
