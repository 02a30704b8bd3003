"""What the API, the dashboard and /me say of a feed's warnings."""

import pytest

from tests.support.papers import casino, paced, paper
from tests.support.sites import alternate, html, status
from tests.web.me.readers import Page, Reader
from youfeed.admin import publishers


@pytest.fixture
async def ailing(app, site):
    """Listed feeds that Anna follows: one in new hands, one moved and one frozen."""
    before = {"lapsed": paper(), "moved": paper(title="Eco"), "frozen": paced(1, 960, title="Voce")}
    for name, document in before.items():
        site[f"{name}.test/feed.xml"] = document
        await app.add(site.url(host=f"{name}.test"), "anna", publish=True)
    site["lapsed.test/feed.xml"], site["moved.test/feed.xml"] = casino(), status(404)
    await app.poll()


async def page(answer):
    response = await answer
    return Page(response, await response.text())


async def test_the_api_and_the_metrics_have_them(app, ailing):
    own = await (await app.http.get("/v1/users/anna/subscriptions")).json()
    assert '"code": "changed_hands"' in str(own).replace("'", '"')
    listed = (await (await app.http.get("/v1/feeds")).json())["feeds"]
    assert [[one["code"] for one in feed["warnings"]] for feed in listed] == [["moved"], ["frozen"]]
    assert (await app.http.get("/v1/feeds/1")).status == 404
    assert "casino" not in await (await app.http.get("/v1/stories")).text()
    metrics = await (await app.http.get("/metrics")).text()
    assert 'youfeed_feed_warnings{code="frozen"} 1.0' in metrics
    assert 'youfeed_feed_warnings{code="overflowing"} 0.0' in metrics


async def test_the_dashboard_has_each_remedy_one_click_away(app, site, ailing):
    for path in ("/", "/attention"):
        forms = (await page(app.http.get(path))).html.css("form")
        remedies = {"/feeds/1/accept", "/feeds/2/repair", "/feeds/3/repair"}
        assert remedies <= {form.attributes["action"] for form in forms}
    assert (await page(app.http.get("/feeds?warning=frozen"))).all("td.main > a") == ["Voce"]
    site["moved.test/"], site["/rss.xml"] = html(alternate("/rss.xml")), paced(1, title="Eco")
    site["frozen.test/"] = html()
    await app.http.post("/feeds/1/accept")
    await app.http.post("/feeds/2/repair")
    assert "Move it here…" in (await page(app.http.post("/feeds/3/repair"))).all("a.button")
    assert [feed["id"] for feed in await app.feeds(unwell=True)] == [3]


async def test_a_follower_is_told_at_the_top_and_not_that_the_publisher_refuses_us(app, ailing):
    anna = await Reader.signed_in(app, "anna")
    front = await anna.get("/me")
    first, second, rest = front.all("main > .unwell p")
    assert first.startswith("Giornale: Its address seems to belong to somebody else")
    assert second.startswith("Eco: Its headlines are no longer") and rest.startswith("One more")
    assert front.text.index("unwell") < front.text.index('class="front')
    assert "Add the site again" in (await anna.get("/me/sources/3")).all("button")
    await publishers.block(app.db, "lapsed.test")
    assert (await anna.get("/me/sources/1")).one(".trouble").endswith("we have stopped reading it.")
    assert "changed hands" in (await app.feed())["reason"]
    assert "lapsed.test" not in (await page(app.http.get("/attention"))).text
