"""An alert on the page of an install that has no webhook."""

from playwright.async_api import expect

from tests.alerts.test_alerts import OTHER_QUAKE, QUAKE, SAME_QUAKE, Paper
from tests.web.me.readers import Reader
from tests.web.me.test_browser import findings

TAB = ".sections .topic"


async def test_an_alert_is_a_tab_with_its_unread_count_and_its_stories(app, site, anna):
    first, second = [await Paper(site, name).follow(app, "anna") for name in ("alfa", "beta")]
    made = await anna.post("/me/alerts", q="terremoto <b>  OR terremoto")
    empty = await anna.get(made.headers["Location"])
    assert empty.one("h1") == "terremoto <b> OR terremoto" and empty.all(".card") == []

    first.publish(QUAKE, age=600)
    await app.poll()
    second.publish(SAME_QUAKE, age=500)
    second.publish(OTHER_QUAKE, age=400)
    await app.poll()
    front = await anna.get("/me")
    assert front.one(f"{TAB} .count .unseen") == "2 unread"
    address = front.attribute(f"{TAB} a", "href")
    page = await anna.get(address)
    assert page.all(".headline") == [OTHER_QUAKE, QUAKE] and len(page.all(".also")) == 1
    assert page.all(".sections [aria-current]") == page.all(f"{TAB} a")

    first.publish("Terremoto politico in Francia, cade il governo", age=300)
    await app.poll()
    done = await anna.post(address, as_of=page.attribute("[name=as_of]"), back=address)
    page = await anna.get(done.headers["Location"])
    assert (page.one(f"{TAB} .count .unseen"), len(page.all(".card.read"))) == ("1 unread", 2)
    await anna.post("/me/undo", done="alert-read", step=page.attribute("[name=step]"))
    assert (await anna.get("/me/saved")).one(f"{TAB} .count .unseen") == "3 unread"

    bruno = await Reader.signed_in(app, "bruno")
    assert (await bruno.get(address)).headers["Location"] == "/me/settings#alerts"
    assert (await bruno.get("/me/saved")).all(TAB) == []


async def test_its_tab_counts_down_in_a_browser_and_passes_axe(app, site, browse):
    paper = await Paper(site, "alfa").follow(app, "anna")
    await app.http.post("/v1/users/anna/alerts", json={"q": "terremoto"})
    paper.publish(QUAKE)
    paper.publish(OTHER_QUAKE)
    await app.poll()
    page = await browse()
    await page.locator(f"{TAB} a").click()
    await page.wait_for_url("**/me/alerts/1")
    assert await findings(page) == []
    await page.locator(".marks [name=read]").first.click()
    await expect(page.locator(f"{TAB} .count .unseen")).to_have_text("1 unread")
    await page.locator(".read-all button").click()
    await expect(page.locator(f"{TAB} .count")).to_be_empty()
