"""Forms that are sent twice, taken back, or typed as people type."""

import pytest

from tests.support.app import eventually
from tests.support.sites import rss
from tests.web.me.readers import Reader, article
from youfeed.entries.search import as_meant
from youfeed.reading import marks, selections, subscriptions
from youfeed.reading.counts import unread_counts


async def twice(reader, path, **form):
    """The page that a double tap ends on."""
    first, second = [await reader.post(path, **form) for _ in range(2)]
    assert (first.status, second.status) == (303, 303)
    assert first.headers["Location"] == second.headers["Location"]
    return await reader.get(second.headers["Location"])


def fields(page, form):
    inputs = page.html.css_first(form).css("input[type=hidden]")
    return {one.attributes["name"]: one.attributes["value"] for one in inputs}


async def undo(reader, page):
    back = await twice(reader, "/me/undo", **fields(page, ".undo"))
    assert back.one("#done") == "That is undone."
    return back


async def unread(app):
    return (await unread_counts(app.db, "anna")).unread


async def test_a_removed_tree_of_folders_comes_back_and_later_filing_stays(app, anna, news):
    await subscriptions.arrange(app.db, "anna", news[0], folders=["Cronaca / Lazio"])
    page = await twice(anna, "/me/folders/remove", folder="Cronaca")
    assert page.all(".rubric") == ["Sport", "In no folder"]
    await anna.post(f"/me/sources/{news[0]}", folder="Sport")
    await undo(anna, page)
    assert await subscriptions.folders_by_feed(app.db, "anna") == dict(
        zip(news, (["Sport", "Cronaca / Lazio"], ["Cronaca / Umbria"], ["Sport"]), strict=True)
    )


async def test_a_folder_is_renamed_once_and_joined_folders_part_again(app, anna, news):
    await twice(anna, "/me/folders", folder="Sport", name="Sport / Tennis")
    page = await twice(anna, "/me/folders", folder="Sport / Tennis", name="Cronaca")
    assert page.all(".rubric") == ["Cronaca", "Cronaca / Umbria"]
    assert (await undo(anna, page)).all(".rubric")[2:] == ["Sport", "Sport / Tennis"]


async def test_marking_all_read_is_taken_back_to_the_very_marks(app, site, anna, news):
    async def mark_all(**scope):
        form = fields(await anna.get("/me/latest"), ".read-all")
        return await twice(anna, "/me/read-all", **form, **scope)

    first = await mark_all(folder="Sport")
    ids = {entry["title"][:6]: entry["id"] for entry in await app.entries()}
    await marks.mark(app.db, "anna", [ids["Tennis"]], read=False)
    await marks.mark(app.db, "anna", [ids["Sciope"]], read=True)
    site["gamma.test/feed.xml"] = rss(article("gamma.test", "dopo", "Arrivata dopo"))
    await app.poll()
    before = await app.entries(user="anna")
    page = await mark_all()
    assert await unread(app) == 0
    await undo(anna, page)
    assert await app.entries(user="anna") == before and await unread(app) == 5
    late = await anna.post("/me/undo", **fields(first, ".undo"))
    assert late.one("[role=alert]") == "That can no longer be undone."


async def test_an_unfollowed_source_comes_back_with_its_name_for_its_reader_alone(app, anna, news):
    await anna.post(f"/me/sources/{news[1]}", title="Il mio", folder="Cronaca / Umbria")
    before = await subscriptions.subscriptions(app.db, "anna")
    page = await twice(anna, "/me/unfollow", feed=news[1], back="/me/sources")
    bruno = await Reader.signed_in(app, "bruno")
    assert (
        await bruno.post("/me/undo", **fields(page, ".undo") | {"key": bruno.key})
    ).status == 410
    await undo(anna, page)
    after = await subscriptions.subscriptions(app.db, "anna")
    assert {own.feed.id: (own.custom_title, own.folders) for own in after} == {
        own.feed.id: (own.custom_title, own.folders) for own in before
    }


async def test_a_removed_alert_comes_back_with_what_it_had_found(app, site, anna, news):
    async def held():
        return await (await app.http.get("/v1/users/anna/alerts")).json()

    async def fired():
        return (await app.services.user_data.export("anna"))["fired_alerts"]

    await twice(anna, "/me/alerts", q="vendemmia", folder="Sport")
    [alert] = (await held())["alerts"]
    site["gamma.test/feed.xml"] = rss(article("gamma.test", "uva", "La vendemmia è finita"))
    await app.poll()
    [found] = await eventually(fired)
    page = await twice(anna, "/me/alerts/remove", alert=alert["id"])
    assert (await held())["alerts"] == []
    await undo(anna, page)
    [again] = (await held())["alerts"]
    assert (again["q"], again["folder"]) == ("vendemmia", "Sport")
    assert await fired() == [found | {"alert_id": again["id"]}]


async def test_a_storys_bookmark_removes_all_its_saved_articles(app, anna, news):
    card = fields(await anna.get("/me"), ".lead .marks")
    await marks.mark(app.db, "anna", list(map(int, card["covers"].split()[:2])), saved=True)
    page = await twice(anna, "/me/marks", **card | {"saved": 0, "back": "/me"})
    assert page.attribute(".lead [name=saved]", "aria-pressed") == "false"
    await undo(anna, page)
    assert len((await anna.get("/me/saved")).all(".card")) == 2


async def test_a_saved_article_outlives_its_source(app, anna, news):
    gone, kept = (await anna.get(f"/me/latest?feed={news[0]}")).html.css(".card")
    card = {"entry": kept.attributes["data-entry"], "covers": kept.attributes["data-covers"]}
    await anna.post("/me/marks", saved=1, **card)
    await anna.post("/me/unfollow", feed=news[0])
    source = await anna.get((await anna.get("/me/saved")).attribute(".kicker a", "href"))
    assert (source.status, source.one("h1"), len(source.all(".card"))) == (200, "Alfa", 1)
    await anna.post("/me/marks", saved=0, **card)
    left = await anna.get((await anna.get(f"/me/sources/{news[0]}")).headers["Location"])
    assert left.headers["Location"] == "/me/sources?done=unfollowed"
    await anna.post("/me/marks", saved=1, **card)
    assert (await anna.get("/me/saved")).all(".kicker") == ["Alfa"]
    for mark in ("saved", "read"):
        lost = dict.fromkeys(card, gone.attributes["data-entry"]) | {mark: 1}
        page = await anna.post("/me/marks", **lost)
        assert page.one("[role=alert]") == "That article is no longer in your sources."


async def test_hiding_what_is_read_is_remembered_but_not_in_a_search(app, anna, news):
    await anna.post("/me/marks", read=1, **fields(await anna.get("/me"), ".lead .marks"))

    async def toggle(cookie):
        link = (await anna.get("/me", Cookie=cookie)).attribute(".toolbar a:last-child", "href")
        given = (await anna.get(link, Cookie=cookie)).headers["Set-Cookie"]
        return f"{anna.headers['Cookie']}; {given.partition(';')[0]}"

    cookie = await toggle(anna.headers["Cookie"])
    for path in ("/me", "/me/latest", "/me?folder=Sport"):
        assert "Terremoto" not in (await anna.get(path, Cookie=cookie)).text
    assert "Terremoto" in (await anna.get("/me/search?q=scossa", Cookie=cookie)).text
    assert "Terremoto" in (await anna.get("/me/latest", Cookie=await toggle(cookie))).text


async def test_a_mute_hides_what_was_meant_and_shows_it(app, site, anna):
    titles = ["Il calcio riparte", "Oroscopo di oggi", "Conte si dimette", "Conti pubblici"]
    site["/feed.xml"] = rss(*(article("a.test", f"n{n}", t, 60 * n) for n, t in enumerate(titles)))
    await app.add(site.url(), "anna")
    page = await twice(anna, "/me/mutes", q="calcio, oroscopo, Conte")
    assert page.all(".headline") == titles[:3] and page.one(".standfirst").startswith("3 headlines")
    assert (await anna.get("/me/latest")).all(".headline") == ["Conti pubblici"]
    search = await anna.get("/me/search?q=calcio")
    assert search.all(".empty") == search.all(".card") == []
    assert (await anna.get(search.attribute(".hiding a", "href"))).all(".headline") == titles[:1]
    assert (await anna.get("/me/search?q=pubblici")).all(".hiding") == []
    for useless in ("-calcio", "vino, -calcio", "vino OR -calcio", "di", ","):
        assert (await anna.post("/me/mutes", q=useless)).status == 422
    await undo(anna, await twice(anna, "/me/mutes/remove", q='"Conte"'))
    assert await selections.mutes(app.db, "anna") == ["calcio", "oroscopo", '"Conte"']
    await undo(anna, page)
    assert await selections.mutes(app.db, "anna") == []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ('"pane, amore",vino', ['"pane, amore"', "vino"]),
        ("magnitudo 5,5", ["magnitudo 5,5"]),
        ("Conte OR Meloni -Conti", ['"Conte" OR "Meloni" -"Conti"']),
        ("AI, Serie A, L’Aquila", ["AI", '"Serie" A', '"Aquila"']),
        ("category:Sport, Site:ansa.it", ["category:Sport", "Site:ansa.it"]),
    ],
)
def test_typed_mutes(typed, meant):
    assert as_meant(typed) == meant
