"""What is requested for a private address leaves the request log with its user."""

import pytest

from tests.support.sites import alternate, html, item, redirect, rss, status
from tests.web.test_erasure import NAME, SECRET, erase, holding
from youfeed.errors import FetchError
from youfeed.fetch import request_log


async def logged(app, host):
    return [request.url for request in await request_log.logged_requests(app.db, host)]


@pytest.mark.parametrize("how", ["typed", "imported", "later"])
async def test_the_target_of_a_temporary_redirect_is_erased(app, site, how):
    away = redirect(site.url(f"/signed/{SECRET}", "cdn.test"), 302)
    site["/mine"], site[f"/signed/{SECRET}"] = rss("a") if how == "later" else away, rss("a")
    if how == "imported":
        await app.import_(site.url("/mine"), user=NAME)
    else:
        await app.add(site.url("/mine"), NAME)
    site["/mine"] = away
    await app.poll()
    assert site.url(f"/signed/{SECRET}", "cdn.test") in await logged(app, "cdn.test")
    await erase(app)
    assert await holding(app) == set()
    assert set(await logged(app, "cdn.test")) == {
        site.url(path, "cdn.test") for path in ("/robots.txt", "/[erased]")
    }


@pytest.mark.parametrize("looks_first", [False, True])
async def test_a_members_page_and_all_its_feeds_are_unseen_and_then_erased(app, site, looks_first):
    page, feeds = f"/soci/{SECRET}", [f"/rss?auth={SECRET}", f"/podcast/{SECRET}"]
    site[page] = html("".join(map(alternate, feeds)))
    site[feeds[0]], site[feeds[1]] = rss("a"), rss("b")
    if looks_first:
        await app.http.post("/v1/discover", json={"url": site.url(page)})
    feed_id = await app.add(site.url(feeds[0] if looks_first else page), NAME)
    assert (await (await app.http.get("/v1/feeds")).json())["feeds"] == []
    stranger = await app.http.post("/v1/users/bea/subscriptions", json={"feed_id": feed_id})
    assert stranger.status == 404
    await erase(app)
    assert await holding(app) == set()


async def test_an_address_that_gave_no_feed_is_erased_with_where_it_led(app, site):
    site["/mine"] = redirect(site.url(f"/login/{SECRET}", "b.test"), 302)
    with pytest.raises(FetchError):
        await app.add(site.url("/mine"), NAME)
    assert "requests" in await holding(app)
    await erase(app)
    assert await holding(app) == set()


async def test_the_pages_of_articles_are_erased_also_after_their_entries(app, make_app, site):
    site["/mine"] = rss(item("a", link=site.url("/a", "b.test")))
    site["/a"] = redirect(f"/a?access={SECRET}", 302)
    await app.import_(site.url("/mine"), user=NAME)
    await (await make_app(image_lookups=1)).poll()
    await app.db.execute("DELETE FROM entries")
    assert "requests" in await holding(app)
    await erase(app)
    assert await holding(app) == set()


async def test_a_suggestion_goes_with_its_last_user(app, site):
    site["/"], site[f"/{SECRET}"] = html(alternate(f"/{SECRET}")), rss("a")
    for user in (NAME, "bea"):
        await app.add(site.url("/"), user)
    await erase(app)
    assert len(await app.feeds(suggested=True)) == 1
    await erase(app, "bea")
    assert await holding(app) == set()


async def test_erasure_leaves_the_requests_for_another_s_feed(app, site):
    site["/feed.xml"], site["/target"] = redirect("/target", 302), rss("a")
    for user in ("bea", NAME):
        await app.add(site.url(), user)
    before = await logged(app, "127.0.0.1")
    await erase(app)
    assert await logged(app, "127.0.0.1") == before


@pytest.mark.parametrize("answer", [403, 429, 500])
async def test_what_a_private_feed_s_trouble_leaves_behind_does_not_name_it(app, site, answer):
    for path in (f"/{SECRET}/{n}" for n in range(3)):
        site[path] = rss("a")
        await app.add(site.url(path), NAME)
        site[path] = status(answer)
    await app.poll()
    await erase(app)
    assert await holding(app) == set()
