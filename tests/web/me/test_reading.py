from tests.support.sites import rss, status
from tests.web.me.readers import Reader, article, stock


async def test_the_front_page_tells_each_event_once_and_leads_with_the_most_told(anna, news):
    page = await anna.get("/me")
    assert len(page.all(".card")) == 4 and "Terremoto" in page.one(".lead .headline")
    named = [page.one(".lead .kicker"), *page.all(".lead .angles b")]
    assert sorted(named) == ["Alfa", "Beta", "Gamma"]
    assert page.one(".lead .excerpt").startswith("La scossa")
    assert page.attribute(".lead .headline a", "href").endswith(".test/sisma")
    assert page.attribute(".lead .headline a", "lang") == "it"
    coverage = await anna.get(page.attribute(".lead footer a", "href"))
    assert sorted(coverage.all(".kicker")) == ["Alfa", "Beta", "Gamma"]


async def test_without_stories_the_newest_entries_fill_the_front_page(serve, site):
    app = await serve(stories="off")
    await stock(app, site, "anna")
    page = await (await Reader.signed_in(app, "anna")).get("/me")
    assert len(page.all(".card")) == 6 and "Terremoto" in page.one(".lead .headline")
    assert page.all(".also") == []


async def test_a_site_that_has_been_quiet_for_weeks_still_makes_a_front_page(app, site, anna):
    site["/feed.xml"] = rss(article("a.test", "a", "Vecchia notizia", age=40 * 86400))
    await app.add(site.url(), "anna")
    assert (await anna.get("/me")).one(".lead .headline") == "Vecchia notizia"


async def test_a_folder_has_its_own_front_page_and_its_count(anna, news):
    page = await anna.get("/me?folder=Cronaca")
    assert set(page.all(".kicker")) == {"Alfa", "Beta"}
    assert page.all(".sections .unseen") == ["6 unread", "4 unread", "2 unread"]
    nested = await anna.get(page.attribute(".nested a", "href"))
    assert nested.one("h1") == "Cronaca / Umbria" and set(nested.all(".kicker")) == {"Beta"}
    assert nested.one(".sections [aria-current]").startswith("Cronaca")


async def test_reading_a_story_reads_all_of_it_and_saving_keeps_one_article(app, anna, news):
    front = await anna.get("/me")
    card = {name: front.attribute(f".lead [name={name}]") for name in ("entry", "covers", "back")}
    back = await anna.post("/me/marks", read=1, **card)
    assert back.headers["Location"] == f"/me#{front.attribute('.lead', 'id')}"
    await anna.post("/me/marks", saved=1, **card)
    assert "Terremoto" not in (await anna.get("/me?unread=1")).text
    assert (await (await app.http.get("/v1/users/anna/counts")).json())["unread"] == 3
    assert (await anna.get("/me/saved")).all(".headline") == front.all(".lead .headline")
    for feed in news:
        await anna.post("/me/unfollow", feed=feed)
    assert (await anna.get("/me/saved")).all(".kicker") == front.all(".lead .kicker")


async def test_marking_all_read_spares_other_folders_and_what_came_later(app, site, anna, news):
    as_of = (await anna.get("/me?folder=Cronaca")).attribute("[name=as_of]")
    site["alfa.test/feed.xml"] = rss(article("alfa.test", "dopo", "Arrivata dopo"), title="Alfa")
    await app.poll()
    await anna.post("/me/read-all", as_of=as_of, folder="Cronaca")
    assert sorted((await anna.get("/me/latest?unread=1")).all(".kicker")) == [
        "Alfa",
        *["Gamma"] * 2,
    ]


async def test_search_mutes_and_alerts(app, anna, news):
    assert (await anna.get("/me/search?q=treni")).all(".headline") == ["Sciopero dei treni venerdì"]
    await anna.post("/me/mutes", q="terremoto")
    await anna.post("/me/alerts", q="tennis", folder="Sport")
    assert "Terremoto" not in (await anna.get("/me")).text
    [alert] = (await (await app.http.get("/v1/users/anna/alerts")).json())["alerts"]
    assert (alert["q"], alert["folder"]) == ("tennis", "Sport")
    assert (await anna.get("/me/settings")).all(".rows div") == ["terremoto", "tennis · Sport"]
    await anna.post("/me/mutes/remove", q="terremoto")
    await anna.post("/me/alerts/remove", alert=alert["id"])
    assert (await anna.get("/me/settings")).all(".rows div") == []


async def test_a_source_in_trouble_says_why_in_the_readers_language(app, site, anna, news):
    site["alfa.test/feed.xml"], site["beta.test/feed.xml"] = status(410), status(500)
    await app.poll()
    assert (await anna.get("/me")).all(".unwell p") == [
        "Alfa: The publisher has closed this source. It gets no new headlines.",
        "Beta: The site is not answering at the moment. We keep trying, and new headlines may be "
        "late.",
    ]
    assert (await anna.get("/me/sources", **{"Accept-Language": "it"})).all(".trouble") == [
        "L’editore ha chiuso questa fonte. Non arrivano nuovi titoli.",
        "Il sito al momento non risponde. Continuiamo a provare, e i nuovi titoli possono tardare.",
    ]


async def test_pictures_are_loaded_over_https_alone(app, serve, site):
    site["/feed.xml"] = rss(article("a.test", "a", "Titolo", picture="http://foto.test/a.png"))
    await app.add(site.url(), "anna")
    anna = await Reader.signed_in(await serve(allow_networks="none"), "anna")
    page = await anna.get("/me/latest")
    assert 'src="https://foto.test/a.png"' in page.text
    assert page.headers["Content-Security-Policy"].endswith("img-src 'self' https:")
