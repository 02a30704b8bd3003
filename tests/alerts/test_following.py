"""An alert as a topic that its user follows, with no webhook."""

import asyncio

import pytest

from tests.alerts.test_alerts import OTHER_QUAKE, QUAKE, SAME_QUAKE, Paper
from youfeed.admin import actions
from youfeed.reading import marks, selections, subscriptions

ALERTS = "/v1/users/anna/alerts"


@pytest.fixture
async def app(serve):
    return await serve()


@pytest.fixture
async def papers(app, site):
    papers = [await Paper(site, name).follow(app, "anna") for name in ("corriere", "gazzetta")]
    await app.http.post(ALERTS, json={"q": "terremoto"})
    papers[0].publish(QUAKE, age=600)
    await app.poll()
    papers[1].publish(SAME_QUAKE, age=500)
    papers[1].publish(OTHER_QUAKE, age=400)
    await app.poll()
    return papers


async def get(app, path, **fields):
    response = await app.http.get(path, params=fields)
    assert response.status == 200, await response.text()
    return await response.json()


async def found(app, **fields):
    """Its titles, page by page, and its count of unread entries."""
    titles, cursor = [], ""
    while cursor is not None:
        page = await get(app, f"{ALERTS}/1/entries", limit=1, cursor=cursor, **fields)
        titles, cursor = titles + [one["title"] for one in page["entries"]], page["next_cursor"]
    return titles, (await get(app, ALERTS))["alerts"][0]["unread"]


async def test_it_lists_and_counts_each_story_once(app, papers):
    assert await found(app) == ([OTHER_QUAKE, QUAKE], 2)
    newest = (await get(app, f"{ALERTS}/1/entries"))["entries"][0]
    await marks.mark(app.db, "anna", [newest["id"]], read=True)
    assert await found(app) == ([OTHER_QUAKE, QUAKE], 1)
    assert await found(app, unread="true") == ([QUAKE], 1)
    assert (await app.http.get("/v1/users/bruno/alerts/1/entries")).status == 404
    assert await app.db.value("SELECT count(*) FROM outbox") == 0


async def test_what_is_muted_unfollowed_or_restricted_since_is_left_out(app, papers):
    await selections.set_mutes(app.db, "anna", ["site:gazzetta.example"])
    assert await found(app) == ([QUAKE], 1)
    await selections.set_mutes(app.db, "anna", [])
    await subscriptions.unfollow(app.db, "anna", papers[0].id)
    assert await found(app) == ([OTHER_QUAKE], 1)
    await app.db.execute("UPDATE entries SET audience = 999")
    assert await found(app) == ([], 0)


async def test_an_entry_stays_through_a_merge_of_feeds(app, papers):
    papers[1].publish(QUAKE, "corriere-1", link="https://corriere.example/corriere-1", age=600)
    await app.poll()
    await actions.move(app.db, app.services.mover, str(papers[0].id), papers[1].url)
    assert await app.db.value("SELECT count(*) FROM old_entry_ids")
    assert await found(app) == ([OTHER_QUAKE, QUAKE], 2)


async def test_the_same_query_and_folder_again_give_the_alert_that_exists(app):
    async def add(q, **more):
        response = await app.http.post(ALERTS, json={"q": q, **more})
        return response.status, (await response.json())["id"]

    assert sorted(await asyncio.gather(add("sisma ai"), add("sisma ai"))) == [(200, 1), (201, 1)]
    assert await add(" Sisma  ai") == (200, 1)
    assert await add("sisma AI") == (201, 2)
    assert [await add("sisma ai", folder="Italia") for _ in "12"] == [(201, 3), (200, 3)]


async def test_it_takes_sites_and_categories(app, papers):
    await app.http.post(ALERTS, json={"q": "category:sport -site:gazzetta.example"})
    for paper, title in zip(
        papers, ("Il derby finisce pari", "Tennis, finale a Roma"), strict=True
    ):
        paper.publish(title, extra="<category>Sport</category>")
    await app.poll()
    [entry] = (await get(app, f"{ALERTS}/2/entries"))["entries"]
    assert entry["title"] == "Il derby finisce pari"


async def test_stories_take_a_query(app, papers):
    await app.add(papers[0].url, publish=True)
    for path, q, expected in (
        ("/v1/users/anna/stories", "norcia", [{QUAKE, SAME_QUAKE}]),
        ("/v1/users/anna/stories", "norcia -site:corriere.example", [{SAME_QUAKE}]),
        ("/v1/stories", "terremoto", [{QUAKE}]),
    ):
        stories = (await get(app, path, q=q))["stories"]
        assert [{one["title"] for one in story["entries"]} for story in stories] == expected
