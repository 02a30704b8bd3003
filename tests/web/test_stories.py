import pytest

from tests.stories.support import BRIDGE, POOL, Press


@pytest.fixture
async def press(app, site):
    press = Press(site, app)
    for host, title in zip(("a.test", "b.test", "c.test"), BRIDGE, strict=True):
        await press.publish(host, title)
    await press.publish("a.test", POOL, age=60)
    await press.publish("private.test", "Rubato un trattore", user="anna")
    return press


async def get(app, path, status=200, **parameters):
    response = await app.http.get(path, params=parameters)
    assert response.status == status, await response.text()
    return await response.json()


async def test_a_users_front_page_is_paged_and_a_story_is_marked(app, press):
    first = await get(app, "/v1/users/admin/stories", limit=1)
    [story] = first["stories"]
    fields = "id title image_url sources published_at entries subject_id related"
    assert list(story) == fields.split()
    assert (story["sources"], story["title"]) == (3, story["entries"][0]["title"])
    assert {(e["story_id"], e["read"], e["saved"]) for e in story["entries"]} == {(1, False, False)}
    second = await get(app, "/v1/users/admin/stories", limit=1, cursor=first["next_cursor"])
    assert ([s["title"] for s in second["stories"]], second["next_cursor"]) == ([POOL], None)

    marked = await app.http.post("/v1/users/admin/marks", json={"story": 1, "read": True})
    assert marked.status == 204
    unread = await get(app, "/v1/users/admin/stories", unread="true")
    assert [story["title"] for story in unread["stories"]] == [POOL]
    assert (await get(app, "/v1/users/admin/stories", folder="Sport"))["stories"] == []


async def test_the_public_front_page_has_the_listed_feeds_alone(app, press):
    latest = await get(app, "/v1/stories", order="latest")
    assert [story["id"] for story in latest["stories"]] == [2, 1]
    assert await get(app, "/v1/stories/1") == latest["stories"][1]
    assert "read" not in latest["stories"][0]["entries"][0]
    assert (await get(app, "/v1/users/anna/stories/3"))["title"] == "Rubato un trattore"
    for path in ("/v1/stories/3", "/v1/users/admin/stories/3", "/v1/stories/99"):
        assert (await get(app, path, 404))["code"] == "not_found"


async def test_bad_parameters_and_a_cursor_of_another_order_are_refused(app, press):
    cursor = (await get(app, "/v1/stories", limit=1))["next_cursor"]
    for bad in (
        {"cursor": cursor, "order": "latest"},
        {"cursor": cursor[:24]},
        {"cursor": cursor, "fold": "subject"},
    ):
        assert (await get(app, "/v1/stories", 400, **bad))["code"] == "bad_cursor"
    for bad in ({"order": "best"}, {"fold": "site"}, {"limit": 201}, {"unread": "true"}):
        await get(app, "/v1/stories", 422, **bad)


async def test_the_metrics_give_the_lag(app, site):
    await Press(site, app).store("a.test", POOL)
    await app.let_pass(100)
    metrics = await (await app.http.get("/metrics")).text()
    assert 100 <= float(metrics.partition("\nyoufeed_story_lag_seconds ")[2].split()[0]) < 200
