"""Sections over HTTP: in the API, on the dashboard and on a reader's first visit."""

from tests.support.app import eventually
from tests.support.sites import alternate, html, item, rss
from tests.web.me.readers import Reader
from youfeed.reading import following, subscriptions

PAPERS = {
    "lazio": "Regioni / Lazio",
    "roma": "Regioni / Lazio / Roma",
    "veneto": "Regioni / Veneto",
    "calcio": "Sport",
    "sportivi": "Sportivi",
}


async def stock(app, site):
    rows = ["title,url,folder"]
    for name, section in PAPERS.items():
        site[f"{name}.test/feed.xml"] = rss(item(name, link=f"https://{name}.test/a"))
        rows.append(f"{name.title()},{site.url('/', f'{name}.test')},{section}")
    site["/"] = html(alternate("/feed.xml"))
    listed = following.read_import("\n".join(rows).encode(), "list")
    await following.store_import(app.db, app.services.settings, None, listed)


async def get(app, path, **query):
    response = await app.http.get(path, params=query)
    assert response.status == 200
    return await response.json()


async def test_a_section_takes_in_those_nested_in_it_and_only_listed_feeds(app, site):
    await stock(app, site)
    for feed in await app.feeds():
        await subscriptions.follow(app.db, "ada", feed["id"])
    await app.poll()
    await app.http.post("/feeds/3/set", data={"listed": "no"})
    assert (await get(app, "/v1/sections"))["sections"] == [
        {"name": "Regioni", "feeds": 2},
        {"name": "Regioni / Lazio", "feeds": 2},
        {"name": "Regioni / Lazio / Roma", "feeds": 1},
        {"name": "Sport", "feeds": 1},
        {"name": "Sportivi", "feeds": 1},
    ]
    for section, names in {"Regioni": ["lazio", "roma"], "Sport": ["calcio"], "%\0": []}.items():
        feeds = (await get(app, "/v1/feeds", section=section))["feeds"]
        stories = (await get(app, "/v1/stories", section=section))["stories"]
        assert [feed["title"].lower() for feed in feeds] == names
        assert sorted(story["title"] for story in stories) == names


async def test_a_first_visit_picks_topics_and_a_region_and_gets_a_front_page(serve, site):
    app = await serve(polls=True)
    await stock(app, site)
    anna = await Reader.signed_in(app, "anna")
    welcome = await anna.get("/me/catalogue")
    assert welcome.all(".picks .choices label") == ["Sport", "Sportivi"]
    assert welcome.all("#region option") == ["No region", "Lazio", "Veneto"]
    assert (await anna.get("/me/catalogue?section=Regioni")).all(".name")[-1] == "Veneto"
    assert (await anna.post("/me/picks", section="")).headers["Location"].endswith("no-picks")
    assert site.seen == []
    picks = [("key", anna.key), ("section", "Sport"), ("section", "Regioni / Lazio")]
    for _ in range(2):
        address = (await anna.send("POST", "/me/picks", data=picks)).headers["Location"]

    async def is_complete():
        page = await anna.get(address)
        return page if "Refresh" not in page.headers else None

    page = await eventually(is_complete)
    assert sorted(page.all(".headline")) == ["calcio", "lazio", "roma"]
    assert (await anna.get("/me/sources")).all(".rubric") == ["Lazio", "Sport"]
    assert len(site.requests("/")) == len(site.requests()) == 3


async def test_a_front_page_waits_for_its_first_headlines_but_not_for_ever(app, site):
    await stock(app, site)
    anna = await Reader.signed_in(app, "anna")
    address = (await anna.post("/me/picks", section="Sport")).headers["Location"]
    assert (await anna.get(address)).one(".empty").startswith("We are fetching")
    while refresh := (await anna.get(address)).headers.get("Refresh"):
        address = refresh.partition("url=")[2]
    assert address == "/me"


async def test_a_sites_sections_stay_on_offer_as_they_are_followed(app, site):
    site["/"] = html(body="".join(f'<a href="/rss/{n}.xml">Sezione {n}</a>' for n in range(41)))
    site["*"] = lambda request: rss("a", title=request.path)
    anna, bea = await Reader.signed_in(app, "anna"), await Reader.signed_in(app, "bea")
    address = (await anna.post("/me/follow", site=site.url("/"))).headers["Location"]
    assert (await anna.get(address)).all(".name")[-1] == "Sezione 40"
    form = {"site": site.url("/rss/40.xml"), "stay": "1", "back": address}
    for _ in range(2):
        assert (await anna.post("/me/follow", **form)).headers["Location"] == address
    page = await anna.get(address)
    assert len(page.all(".name")) == 40
    assert page.all(".rows button.outline") == ["Unfollow Sezione 40"]
    of_section = (await bea.post("/me/follow", site=form["site"])).headers["Location"]
    assert len((await bea.get(of_section)).all(".name")) == 40


async def test_what_a_members_page_links_to_is_offered_to_nobody_else(app, site):
    site["/soci.html"] = html(alternate("/feed.xml"), '<a href="/rss/segreto.xml">Riservato</a>')
    site["/feed.xml"] = rss("a")
    for user, typed, offered in (("anna", "/soci.html", ["Riservato"]), ("bea", "/feed.xml", [])):
        reader = await Reader.signed_in(app, user)
        address = (await reader.post("/me/follow", site=site.url(typed))).headers["Location"]
        assert (await reader.get(address)).all(".name") == offered


async def test_the_dashboard_accepts_and_turns_down_suggestions_and_sets_sections(app, site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    for host in ("a.test", "b.test"):
        await app.add(site.url("/", host), "ada")
    assert "2 suggestions" in await (await app.http.get("/catalogue")).text()
    for form in ({"feed": 1, "listed": "yes", "section": "Sport"}, {"feed": 2, "listed": "no"}) * 2:
        page = await (await app.http.post("/catalogue/suggestions", data=form)).text()
    assert "0 suggestions" in page and "section=Sport" in page
    assert [feed["id"] for feed in await app.feeds(listed=True)] == [1]
    await app.http.post("/feeds/1/set", data={"sections": "Cultura\r\nRegioni / Lazio"})
    assert (await app.feed())["sections"] == ["Cultura", "Regioni / Lazio"]
    listed = await (await app.http.get("/feeds?section=Regioni")).text()
    assert "a.test" in listed and "b.test" not in listed
    assert 'text="Lazio"' in await (await app.http.get("/catalogue.opml")).text()
    assert "Regioni / Molise" in await (await app.http.post("/catalogue/starter")).text()
