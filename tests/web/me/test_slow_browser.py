"""What only a browser on a slow line shows."""

from playwright.async_api import expect

from tests.support.app import eventually
from tests.support.sites import rss
from tests.web.me.test_browser import add_many, findings, unread


async def slow_down(page, latency):
    session = await page.context.new_cdp_session(page)
    await session.send("Network.enable")
    line = {"offline": False, "latency": latency, "downloadThroughput": -1, "uploadThroughput": -1}
    await session.send("Network.emulateNetworkConditions", line)


async def tap_all(page, selector):
    """Quicker than any answer, however busy the machine is."""
    await page.locator(selector).evaluate_all("all => all.forEach(one => one.click())")


async def test_what_is_shown_as_done_is_stored_or_taken_back(app, site, news, browse):
    page = await browse(permissions=["clipboard-read", "clipboard-write"])
    await page.locator(".lead").get_by_role("button", name="Share").click()
    await expect(page.locator("#toast")).to_have_text("The link is copied.")
    assert (await page.evaluate("navigator.clipboard.readText()")).endswith(".test/sisma")

    await page.context.set_offline(True)
    await page.locator(".lead [name=saved]").evaluate("one => { one.click(); one.click(); }")
    await expect(page.locator("#toast")).to_contain_text("There is no connection")
    await expect(page.get_by_role("button", pressed=True)).to_have_count(0)
    await page.context.set_offline(False)

    await slow_down(page, 1000)
    await tap_all(page, ".seconds .marks [name]")
    await page.get_by_role("link", name="Saved").click()
    await expect(page.locator(".river .card.read")).to_have_count(3, timeout=15_000)

    # Leaving by the address bar waits for nothing.
    await tap_all(page, ".marks [name]")
    await page.goto("about:blank")

    async def is_all_taken_back():
        return await unread(app) == 6 and not await app.entries(user="anna", saved=True)

    await eventually(is_all_taken_back)


async def test_back_finds_the_place_and_todays_counts_and_resends_nothing(app, site, news, browse):
    await add_many(app, site, 70)
    page = await browse()
    await slow_down(page, 200)
    await page.goto("/me/latest")
    for cards in (60, 76):
        await page.get_by_role("link", name="Show more").click()
        await expect(page.locator(".card")).to_have_count(cards)
    card = page.locator(".card").nth(65)
    await card.scroll_into_view_if_needed()
    place = (await card.bounding_box())["y"]
    await card.locator(".kicker a").click()
    await expect(page.locator("h1")).to_have_text("Molti")
    await page.get_by_role("button", name="Mark all as read").click()
    await expect(page.locator("#toast")).to_contain_text("All marked as read.")
    assert await findings(page) == []
    await page.evaluate("history.back()")
    await expect(card).to_be_in_viewport(timeout=15_000)
    assert abs((await card.bounding_box())["y"] - place) < 2
    count = page.locator("[data-count=''] .unseen")
    await expect(count).to_have_text("6 unread")

    await page.get_by_role("button", name="Mark all as read").click()
    await page.get_by_role("button", name="Undo").click()
    await expect(count).to_have_text("6 unread")

    site["b.test/feed.xml"] = rss("Notizia", title="La Sera")
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    for host, heading in (("vuoto.test", "Add sources"), ("b.test", "La Sera")):
        await page.goto("/me/sources")
        await page.locator("#site").fill(site.url(host=host))
        add = page.get_by_role("button", name="Add")
        await add.evaluate("one => { one.click(); setTimeout(() => one.click(), 50); }")
        await expect(page.locator("h1")).to_have_text(heading, timeout=15_000)
        await page.wait_for_load_state()
        await page.get_by_role("link", name="Saved").click()
        await expect(page.locator("h1")).to_have_text("Saved")
        await page.evaluate("history.back()")
        await expect(page.locator("h1")).not_to_have_text("Saved")
        await expect(page.locator(".masthead")).to_be_visible()
    assert len(posts) == 2
