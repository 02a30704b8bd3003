import re
from itertools import product

import aiohttp
import pytest

from tests.support.sites import alternate, html, item, rss
from tests.web.apps.client import sign_in
from tests.web.me.readers import Reader
from youfeed.accounts.keys import Scope
from youfeed.feeds import listing
from youfeed.web.api import OPERATIONS


async def test_the_catalogue_is_paged_with_the_most_followed_first(app):
    urls = [f"https://{name}.test/f" for name in "abcd"]
    await app.import_(*urls, publish=True)
    await app.import_(urls[2], urls[3], "https://private.test/f", user="ada")
    await app.import_(urls[3], user="bea")
    found, cursor = [], ""
    while cursor is not None:
        page = await (await app.http.get(f"/v1/feeds?limit=3&q=test&cursor={cursor}")).json()
        found, cursor = found + [feed["url"] for feed in page["feeds"]], page["next_cursor"]
    assert found == [urls[3], urls[2], urls[0], urls[1]]


async def test_a_listed_feed_and_its_entries_answer_to_an_old_id_too(app, site):
    site["/1"], site["/2"] = rss("a"), rss("b")
    for path in ("/1", "/2"):
        await app.add(site.url(path), publish=True)
    await app.move(1, site.url("/2"))
    assert (await (await app.http.get("/v1/feeds/1")).json())["id"] == 2
    entries = (await (await app.http.get("/v1/feeds/1/entries")).json())["entries"]
    assert sorted(entry["title"] for entry in entries) == ["a", "b"]


@pytest.mark.parametrize("path", ["/v1/feeds/{}", "/v1/feeds/{}/entries"])
async def test_a_private_feed_cannot_be_told_from_one_that_is_not_there(app, site, path):
    site["/feed.xml"] = rss("a")
    private = await app.http.get(path.format(await app.add(site.url(), "ada")))
    missing = await app.http.get(path.format(99))
    assert (private.status, await private.text()) == (404, await missing.text())


async def test_a_route_refuses_an_unknown_parameter(app):
    refused = await app.http.get("/v1/feeds?query=ansa")
    assert refused.status == 422 and "takes limit, cursor, q" in await refused.text()
    assert (await app.http.get("/v1/changes?query=ansa")).status == 422


async def test_no_route_shows_a_private_feed_to_another_user(app, site):
    """The private feed has a copy of a public article, and both are in one story."""
    headline = "Terremoto a Norcia, crolla la basilica di San Benedetto"
    copy = item("shared", title=f"{headline} arcano")
    site["/arcano"] = rss(copy, item("own", title="Arcano"), title="Arcano")
    site["/feed.xml"] = rss(item("shared", title=headline))
    private = await app.add(site.url("/arcano"), "ada")
    for user in ("admin", "bea"):
        await app.add(site.url(), user)
    bea = "/v1/users/bea"
    await app.http.patch(f"/v1/users/ada/subscriptions/{private}", json={"folders": ["Arcano"]})
    for guess in ({"entries": [1, 2]}, {"story": 1}, {"story": 2}):
        await app.http.post(f"{bea}/marks", json=guess | {"saved": True})
    assert (await app.http.post(f"{bea}/subscriptions", json={"feed_id": private})).status == 404
    assert (await app.http.patch(f"{bea}/subscriptions/{private}", json={})).status == 404

    async def all_that_is_shown_to(user):
        shown = ""
        for operation in OPERATIONS:
            if (operation.method, operation.scope) == ("GET", Scope.READER):
                filters = {"feed": private, "q": "arcano", "saved": "true", "folder": "Arcano"}
                queries = [{name: filters[name]} for name in {*filters} & {*operation.query_names}]
                for guess, query in product("123", [{}, *queries]):
                    path = re.sub(r"{\w+}", guess, operation.path.replace("{user}", user))
                    shown += await (await app.http.get(path, params=query)).text()
        return shown.lower()

    assert "arcano" in await all_that_is_shown_to("ada")
    shown = await all_that_is_shown_to("bea")
    assert "norcia" in shown and "arcano" not in shown


async def test_readers_sites_are_suggested_and_reach_no_stranger(app, site):
    site["/"] = html(alternate("/feed.xml"))
    site["/feed.xml"] = rss(item("a", title="Cade il governo"), title="ANSA Ultima ora")
    for host in ("a.test", "b.test", "c.test"):
        await app.http.post("/v1/users/eva/subscriptions", json={"url": site.url("/", host)})
    await app.services.group_new_entries()
    assert (await (await app.http.get("/v1/users/eva/stories")).json())["stories"]
    for name in ("feeds", "stories"):
        assert (await (await app.http.get(f"/v1/{name}")).json())[name] == []
    assert len(await app.feeds(suggested=True)) == 3


@pytest.mark.parametrize("route", ["api", "me", "app"])
async def test_a_reader_named_admin_lists_nothing_and_follows_no_sitemap(app, site, route):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    outline = f'<outline type="sitemap" xmlUrl="{site.url("/sitemap.xml")}"/>'
    opml = f"<opml><body>{outline}</body></opml>"
    if route == "api":
        await app.http.post("/v1/users/admin/subscriptions", json={"url": site.url("/")})
        await app.http.post("/v1/users/admin/opml", data=opml)
    elif route == "me":
        reader = await Reader.signed_in(app, "admin")
        await reader.post("/me/follow", site=site.url("/"))
        form = aiohttp.FormData({"key": reader.key})
        form.add_field("list", opml, filename="list.opml")
        await reader.send("POST", "/me/import", data=form)
    else:
        client = await sign_in(app, "admin")
        await client.post("subscription/edit", ac="subscribe", s=f"feed/{site.url('/')}")
        await client.send("POST", "subscription/import", data=opml)
    assert [feed["listed"] for feed in await app.feeds("admin")] == [False, False]
    assert not await listing.any_sitemap_followed(app.db)
