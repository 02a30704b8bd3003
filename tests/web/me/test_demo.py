import re
from urllib.parse import urlsplit

from playwright.async_api import expect

from tests.support.app import eventually


async def test_the_demos_link_opens_a_filled_page_with_pictures(embedded, browser):
    demo = embedded.start("demo")
    link = await eventually(lambda: re.search(r"Your front page: (\S+)", demo.output()), 90)
    await eventually(lambda: "3 sources" in demo.output())
    page = await browser.new_page(locale="en")
    await page.goto(link[1])
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.locator(".lead img")).to_have_js_property("naturalWidth", 1200)
    assert await page.locator(".card").count() > 12 and not urlsplit(page.url).fragment
    await expect(page.locator(".sections .folder")).to_have_count(3)


def test_the_service_says_where_the_page_is_and_how_to_get_in(youfeed):
    said = youfeed.serve().output()
    assert re.search(r"http://127\.0\.0\.1:\d+/me\b.*youfeed password admin", said)
