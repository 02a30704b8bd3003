import json
import re
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.app import eventually
from tests.support.sites import Reply, alternate, conditional, html, item, rss, status
from youfeed.admin import publishers
from youfeed.reading import following
from youfeed.web import tasks
from youfeed.web.api import OPERATIONS, subscriptions

ADA = "/v1/users/ada"


async def get(app, path, **query):
    response = await app.http.get(path, params=query)
    assert response.status == 200, await response.text()
    return await response.json()


async def problem(request, status):
    response = await request
    assert (response.status, response.content_type) == (status, "application/problem+json")
    return await response.json()


async def test_everything_but_the_public_routes_needs_the_token(app):
    for operation in (operation for operation in OPERATIONS if operation.scope):
        path = re.sub(r"{\w+}", "1", operation.path)
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            await problem(app.anyone.request(operation.method, path, headers=headers), 401)
    for path in ("/healthz", "/readyz", "/bot", "/openapi.json"):
        assert (await app.anyone.get(path)).status == 200


@pytest.mark.parametrize("user", ["ada", "a/b {c}?è%", "'; DROP TABLE feeds; --"])
async def test_a_user_follows_lists_and_unfollows(app, site, user):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    path = f"/v1/users/{quote(user, safe='')}/subscriptions"
    responses = [await app.http.post(path, json={"url": site.url("/")}) for _ in range(2)]
    assert [response.status for response in responses] == [201, 200]
    assert [feed["url"] for feed in (await get(app, path))["feeds"]] == [site.url()]
    assert await app.titles(user=user) == ["a"]
    assert (await app.http.delete(f"{path}/{(await responses[0].json())['id']}")).status == 204
    assert await get(app, path) == {"feeds": []}


async def test_deleting_a_user_leaves_other_followers(app, site):
    site["/feed.xml"] = rss("a")
    for user in ("ada", "bea"):
        await app.add(site.url(), user)
    assert (await app.http.delete(ADA)).status == 204
    assert (await app.feed())["followers"] == 1


async def test_a_refusal_gives_its_cause_and_when_to_try_again(app, site):
    site["/feed.xml"] = status(429, Retry_After="120")
    refusal = await problem(app.http.post(f"{ADA}/subscriptions", json={"url": site.url()}), 422)
    assert refusal["code"] == "throttled" and 110 < refusal["retry_after"] <= 120


@pytest.mark.parametrize(
    ("method", "path", "body", "code"),
    [
        ("POST", f"{ADA}/subscriptions", "{", 400),
        ("POST", f"{ADA}/subscriptions", '{"url": 5}', 422),
        ("POST", f"{ADA}/subscriptions", '{"url": "a\\u0000b"}', 422),
        ("POST", f"{ADA}/subscriptions", " " * 20_000, 413),
        ("POST", f"{ADA}/opml", "nothing here", 422),
        ("GET", f"{ADA}/entries?limit=0", None, 422),
        ("GET", f"{ADA}/entries?feed={10**30}", None, 422),
        ("GET", f"{ADA}/entries?cursor=now", None, 400),
        ("GET", "/v1/users/a%00/entries", None, 422),
        ("GET", "/v1/changes?cursor=abc", None, 400),
        ("GET", "/v1/nothing", None, 404),
        ("PUT", "/v1/changes", None, 405),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_bad_input_is_a_problem_document(app, method, path, body, code):
    assert (await problem(app.http.request(method, path, data=body), code))["code"]


async def test_a_slow_site_gets_202_and_too_many_get_429(app, site, monkeypatch):
    monkeypatch.setattr(tasks, "_ANSWERED_WITHIN", 0.1)
    monkeypatch.setattr(tasks, "MOST_SITES", 1)
    site["/feed.xml"] = Reply(rss("a"), delay=1.5)
    accepted = await app.http.post(f"{ADA}/subscriptions", json={"url": site.url()})
    assert accepted.status == (await app.http.get(accepted.headers["Location"])).status == 202
    await problem(app.http.post("/v1/discover", json={"url": site.url("/other")}), 429)

    async def is_done():
        return (await app.http.get(accepted.headers["Location"])).status != 202

    await eventually(is_done)
    assert (await get(app, accepted.headers["Location"]))["title"] == "Giornale"


async def test_a_user_has_a_limit_of_subscriptions(app, site, monkeypatch):
    for module in (subscriptions, following):
        monkeypatch.setattr(module, "MAX_SUBSCRIPTIONS", 1)
    site["*"] = rss("a")
    await app.add(site.url("/1"), "ada")
    await problem(app.http.post(f"{ADA}/subscriptions", json={"url": site.url("/2")}), 422)
    await problem(app.http.post(f"{ADA}/opml", data=site.url("/3")), 422)
    assert len(await app.feeds()) == 1


async def test_a_timeline_is_stable_and_shows_a_shared_article_once(app, site):
    site["/1"] = rss(*(item(name, age=100 * n) for n, name in enumerate("abcde")))
    site["/2"] = rss(item("c", link="http://www.giornale.example/c?utm_source=2", age=900), "f")
    for path in ("/1", "/2"):
        await app.add(site.url(path), "ada")
    await app.add(site.url("/2"), "bea")
    titles, cursor = [], ""
    while cursor is not None:
        page = await get(app, f"{ADA}/entries", limit=2, cursor=cursor)
        titles, cursor = titles + [entry["title"] for entry in page["entries"]], page["next_cursor"]
        site["/2"] = rss(item(f"new {len(titles)}", age=None))
        await app.poll(2)
    assert titles == list("abcdef")
    for path, query in ((f"{ADA}/entries", {"feed": 2}), ("/v1/users/bea/entries", {})):
        assert "c" in [entry["title"] for entry in (await get(app, path, **query))["entries"]]


@pytest.mark.parametrize(
    ("q", "found"),
    [("elezione citta", 1), ("CITTÀ", 1), ("universita", 1), ("derby", 0), ("':* & \0!", 0)],
)
async def test_search_ignores_case_and_accents_and_stems_italian(app, site, q, found):
    site["/feed.xml"] = rss(
        item("a", title="Elezioni in città", text="Si vota all’università"), "b"
    )
    await app.add(site.url(), "ada")
    assert len((await get(app, f"{ADA}/entries", q=q))["entries"]) == found


async def test_opml_goes_in_and_out(app):
    opml = '<opml><body><outline text="Città"><outline text="A & B" xmlUrl="https://a.test/f"/>'
    assert (await (await app.http.post(f"{ADA}/opml", data=opml)).json())["followed"] == 1
    exported = await (await app.http.get(f"{ADA}/opml")).text()
    assert 'text="Città"' in exported and 'title="A &amp; B"' in exported


async def test_changes_tell_of_edits_purges_and_states(app, site):
    site["/feed.xml"] = rss("a")
    await app.add(site.url(host="a.test"))
    cursor = (await get(app, "/v1/changes", cursor="now"))["next_cursor"]
    site["/feed.xml"] = rss(item("a", title="A"))
    await app.poll()
    edited = await get(app, "/v1/changes", cursor=cursor)
    assert [(entry["id"], entry["title"]) for entry in edited["entries"]] == [(1, "A")]
    await publishers.block(app.db, "a.test", purge=True)
    purged = await get(app, "/v1/changes", cursor=edited["next_cursor"])
    assert (purged["deleted"], [feed["state"] for feed in purged["feeds"]]) == ([1], ["blocked"])


async def test_the_event_stream_delivers_resumes_and_has_heartbeats(app, site, monkeypatch):
    monkeypatch.setattr("youfeed.web.api.changes._HEARTBEAT", 0.3)

    async def next_line(stream, start):
        async for line in stream.content:
            if line.startswith(start):
                return line.removeprefix(start).decode().strip()
        raise AssertionError("the stream ended")

    too_old_for_a_story = item("a", age=8 * 86400)
    site["/feed.xml"] = rss(too_old_for_a_story)
    async with app.http.get("/v1/changes/stream?cursor=now") as stream:
        await app.add(site.url())
        first = json.loads(await next_line(stream, b"data:"))
        await next_line(stream, b": heartbeat")
    site["/feed.xml"] = rss("b", too_old_for_a_story)
    await app.poll()
    resumed = {"Last-Event-ID": first["next_cursor"]}
    async with app.http.get("/v1/changes/stream?cursor=now", headers=resumed) as stream:
        second = json.loads(await next_line(stream, b"data:"))
    assert [[e["title"] for e in event["entries"]] for event in (first, second)] == [["a"], ["b"]]


async def test_metrics_count_the_polls_of_every_process(app, make_app, site):
    site["/feed.xml"] = conditional(rss("a"))
    worker = await make_app()
    await worker.add(site.url())
    await worker.poll()
    await worker.services.close()
    families = text_string_to_metric_families(await (await app.http.get("/metrics")).text())
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert all(name.startswith("youfeed_") for name, *_ in samples)
    assert samples["youfeed_polls_total", "not_modified"] == 1
    assert samples["youfeed_turn_wait_seconds_count",] == len(site.seen)
    assert samples["youfeed_feeds", "active"] == 1


async def test_readiness_fails_without_the_scheduler(app):
    assert (await app.anyone.get("/readyz")).status == 200
    app.service.scheduler._scheduler.pause()
    app.service.scheduler._last_beat -= 3600
    await problem(app.anyone.get("/readyz"), 503)
