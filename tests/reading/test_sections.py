"""The catalogue's sections, its titles, and each newspaper in it once."""

import json
from collections import Counter

import pytest

from tests.support.sites import alternate, html, redirect, rss
from youfeed.feeds import catalogue
from youfeed.reading import following, sections, subscriptions

PAPER = ("Il Giornale", ["Regioni / Lazio"])


async def offer(app, *rows, **options):
    table = "\n".join(["title,url,folder", *map(",".join, rows)])
    listed = following.read_import(table.encode(), "list")
    await following.store_import(app.db, app.services.settings, None, listed, **options)


async def shown(app):
    found, _ = await catalogue.search_catalogue(app.db, "", 1000)
    return [(feed.title, feed.sections) for feed in found]


@pytest.fixture
def paper(site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a", title="Home page - RSS")
    return "Il Giornale", site.url("/", "www.giornale.test"), "Regioni / Lazio"


@pytest.mark.parametrize("had", ["nothing", "a reader's feed", "a listed feed"])
@pytest.mark.parametrize("how", ["by id", "as listed", "without www", "by the operator"])
async def test_a_listed_site_becomes_its_feed_with_title_and_sections(app, site, paper, had, how):
    if had != "nothing":
        await app.add(site.url(host="www.giornale.test"), "bea", publish=had == "a listed feed")
    await offer(app, paper)
    if how == "by id":
        [feed] = await app.feeds(state="unfollowed")
        await subscriptions.follow_listed(app.db, "ada", feed["id"])
    elif how == "by the operator":
        await app.add(paper[1])
    else:
        await app.add(paper[1] if how == "as listed" else f"giornale.test:{site.port}", "ada")
    await app.poll()
    await offer(app, paper)
    [feed] = await app.feeds()
    assert feed["url"] == site.url(host="www.giornale.test")
    assert (await shown(app), await app.titles()) == ([PAPER], ["a"])
    assert len(site.requests("/")) == 1


@pytest.mark.parametrize("user", ["admin", "ada"])
async def test_listing_a_site_whose_feed_we_know_labels_that_feed(app, site, paper, user):
    await app.add(site.url("/", "giornale.test"), user)
    await offer(app, paper)
    assert (await shown(app), len(await app.feeds())) == ([PAPER], 1)


async def test_two_spellings_in_a_list_are_one_site(app):
    await offer(app, ("Eco", "eco.test", "Sport"), ("L’Eco", "http://www.eco.test/", "Cultura"))
    assert await shown(app) == [("Eco", ["Cultura", "Sport"])]


async def test_a_readers_site_cannot_stand_for_another(app, site, paper):
    site["mio.test/"] = html(alternate(site.url(host="www.giornale.test")))
    await offer(app, paper)
    await app.add(site.url("/", "mio.test"), "eve")
    await app.add(site.url(host="mio.test"), "eve")
    followed = await app.add(paper[1], "ada")
    assert (await app.feed(followed))["url"] == site.url(host="www.giornale.test")
    assert await shown(app) == [PAPER]


@pytest.mark.parametrize(
    ("host", "title"), [("www.giornale.test", "Il Giornale"), ("altro.test", "Altro")]
)
async def test_sections_go_along_in_a_merge_and_a_title_within_its_site(app, site, host, title):
    site["/old"], site["/new"] = rss("a"), rss("a", title="Altro")
    await offer(app, ("Il Giornale", site.url("/old", "giornale.test"), "Sport"))
    await offer(app, ("", site.url("/new", host), "Cultura"))
    await app.import_(site.url("/old", "giornale.test"), site.url("/new", host), user="ada")
    await app.poll()
    site["/old"] = redirect(site.url("/new", host))
    for _ in range(3):
        await app.poll()
    assert await shown(app) == [(title, ["Cultura", "Sport"])]


async def test_a_list_adds_sections_and_only_the_starter_leaves_labels_alone(app):
    await offer(app, ("Uno", "a.test", "Sport"))
    await offer(app, ("Due", "a.test", "Cultura"), relabels=False)
    assert await shown(app) == [("Uno", ["Sport"])]
    await offer(app, ("Tre", "a.test", "Cultura"))
    assert await shown(app) == [("Tre", ["Cultura", "Sport"])]


def test_the_starter_lists_every_region_and_makes_no_request(youfeed):
    assert youfeed.json("import", "--starter")["listed"] >= 100
    assert youfeed.json("poll", "--all")["polled"] == 0
    listed = youfeed.json("catalogue")
    assert all(feed["title"] and feed["url"].count("/") == 3 for feed in listed)
    counts = Counter(name for feed in listed for name in feed["sections"])
    assert sum(name.startswith(f"{sections.REGIONS} / ") for name in counts) == 20
    assert {"Nazionali", "Economia", "Sport", "Tecnologia", "Cultura"} <= set(counts)
    assert youfeed.json("import", "--starter")["new_feeds"] == 0
    assert "--starter" in youfeed("import", status=2).stderr


def test_sections_are_set_and_exported_as_import_takes_them(youfeed):
    youfeed("import", "-", "--no-follow", stdin="title,url\nEco,https://a.test/f\nSera,b.test")
    youfeed("import", "-", stdin="https://private.test/f")
    youfeed("set", "1", "2", "--section", "Sport", "--section", " Regioni /  Lazio")
    assert "Regioni / Lazio, Sport" in youfeed("show", "1").stdout
    assert [feed["id"] for feed in youfeed.json("catalogue", "--section", "Regioni")] == [1, 2]
    before, opml = youfeed("catalogue", "--json").stdout, youfeed("export", "--catalogue").stdout
    assert "private.test" not in opml
    youfeed("set", "1", "2", "--section", "", "--title", "Altro")
    assert youfeed.json("catalogue", "--section", "Sport") == []
    youfeed("import", "-", "--no-follow", stdin=opml)
    assert youfeed.json("catalogue") == json.loads(before)
