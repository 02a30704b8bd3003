import pytest

from tests.support.sites import rss
from tests.web.me.conftest import browser  # noqa: F401
from tests.web.me.test_browser import findings


@pytest.mark.parametrize(("locale", "scheme"), [("it-IT", "light"), ("en-GB", "dark")])
async def test_a_phone_gets_from_the_bot_page_to_stopped_and_back(
    app,
    site,
    browser,  # noqa: F811
    locale,
    scheme,
):
    site["/feed.xml"] = rss("a")
    await app.add(site.url(host="www.giornale.test"))
    size = {"width": 320, "height": 700}
    page = await browser.new_page(
        base_url=app.address, viewport=size, locale=locale, color_scheme=scheme
    )

    async def leave_by(selector):
        assert await findings(page) == []
        assert await page.evaluate("document.documentElement.scrollWidth") <= 320
        async with page.expect_navigation():
            await page.locator(selector).first.click()

    await page.goto("/bot")
    await page.locator("#site").fill(site.url("", "www.giornale.test"))
    await leave_by("button")
    site["/robots.txt"] = await page.locator("pre").inner_text()
    await leave_by("[value=check]")
    await leave_by("button[value=stop]")
    assert (await app.feed())["state"] == "blocked"
    await leave_by(".notice a")
    await leave_by("[value=undo]")
    assert (await app.feed())["state"] == "active"
