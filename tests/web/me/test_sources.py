import aiohttp

from tests.support.sites import alternate, html, rss, status
from tests.web.me.readers import Reader
from youfeed.web.me import sources


async def test_a_first_visit_offers_the_catalogue_and_a_name_searches_it(app, site, anna):
    for host, title in (("a.test", "Il Mattino"), ("b.test", "La Sera")):
        site[f"{host}/feed.xml"] = rss("a", title=title)
        await app.add(site.url(host=host), publish=True)
    welcome = await anna.get((await anna.get("/me")).headers["Location"])
    assert welcome.one("h1") == "Make your own front page"
    assert welcome.all(".name") == ["Il Mattino", "La Sera"]
    site.seen.clear()
    found = await anna.get((await anna.post("/me/follow", site="la sera")).headers["Location"])
    assert found.all(".name") == ["La Sera"]
    assert (await anna.get(found.attribute(".name", "href"))).all(".headline") == ["a"]
    assert site.paths() == []


async def test_a_sites_address_is_followed_and_its_other_feeds_are_offered(app, site, anna):
    site["/"] = html(alternate("/feed.xml", "Tutto") + alternate("/sport.xml", "Sport"))
    site["/feed.xml"], site["/sport.xml"] = rss("a", title="Tutto"), rss("b", title="Sport")
    done = await anna.post("/me/follow", site=site.url("/", host="a.test"))
    page = await anna.get(done.headers["Location"])
    assert (page.one("h1"), page.all(".name")) == ("Tutto", ["Sport"])
    await anna.post("/me/follow", site=page.attribute("[name=site]"))
    assert await app.titles(user="anna") == ["a", "b"]


async def test_a_site_that_cannot_be_followed_says_why_and_keeps_what_was_typed(site, anna):
    site["a.test/feed.xml"] = status(403)
    for typed, words in (
        (site.url(host="a.test"), "The publisher does not let us read"),
        (site.url(host="b.test"), "We cannot find a list of headlines"),
        ("ftp://a.test/", "That does not look like a site’s address"),
    ):
        page = await anna.post("/me/follow", site=typed)
        assert page.one("[role=alert]").startswith(words) and page.attribute("#site") == typed


async def test_the_apis_limit_of_subscriptions_holds(site, anna, news, monkeypatch):
    monkeypatch.setattr(sources, "MAX_SUBSCRIPTIONS", 3)
    site["/feed.xml"] = rss("a")
    page = await anna.post("/me/follow", site=site.url(host="d.test"))
    assert page.one("[role=alert]") == "You follow too many sources. Unfollow some first."


async def test_sources_are_renamed_refiled_and_unfollowed(app, anna, news):
    await anna.post("/me/alerts", q="scossa", folder="Cronaca")
    await anna.post(f"/me/sources/{news[2]}", title="Il mio", folder="Tempo libero")
    await anna.post("/me/folders", folder="Cronaca", name="Italia")
    page = await anna.get("/me/sources")
    assert page.all(".rubric") == ["Italia", "Italia / Umbria", "Tempo libero"]
    assert page.all(".name") == ["Alfa", "Beta", "Il mio"]
    own = await anna.get(f"/me/latest?feed={news[2]}")
    assert {own.one("h1"), *own.all(".kicker")} == {"Il mio"}
    assert (await anna.get("/me/settings")).all("#alerts .rows div") == ["scossa · Italia"]
    await anna.post("/me/folders/remove", folder="Italia")
    await anna.post("/me/unfollow", feed=news[2])
    page = await anna.get("/me/sources")
    assert (page.all(".rubric"), page.all(".name")) == (["Following"], ["Alfa", "Beta"])


async def test_a_list_that_one_reader_downloads_another_imports(app, anna, news):
    bruno = await Reader.signed_in(app, "bruno")

    async def upload(text):
        form = aiohttp.FormData({"key": bruno.key})
        form.add_field("list", text, filename="list.opml")
        return await bruno.send("POST", "/me/import", data=form)

    assert (await upload("nothing")).one("[role=alert]").startswith("We found no sites")
    done = await upload((await anna.get("/me/sources.opml")).text)
    page = await bruno.get(done.headers["Location"])
    assert page.all(".rubric") == ["Cronaca", "Cronaca / Umbria", "Sport"]
    assert page.one(".notice.good").startswith("3 sources are added.")
    known = (await app.feeds("bruno"))[0]["url"]
    done = await upload(f"url,folder\n{known},Mattina\nfattura.pdf,")
    page = await bruno.get(done.headers["Location"])
    assert page.all(".rubric") == ["Cronaca", "Cronaca / Umbria", "Mattina", "Sport"]
    assert page.one(".notice.good") == (
        "You already followed 1 source. 1 got a folder or a name from the list. "
        "1 line is skipped, as it names no site or repeats one: no. 3."
    )
