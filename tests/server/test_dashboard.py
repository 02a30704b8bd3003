import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.sites import item, rss, status

HOSTILE = "\"'><svg onload=alert(1)> <script>alert(2) {{ 7 * 7 }} " + "lunghissimo" * 20
QUIET = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
async def page():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=QUIET)
        page = await browser.new_page(viewport={"width": 375, "height": 700})
        page.alarms = []
        page.on("dialog", lambda dialog: page.alarms.append(dialog.message))
        page.on("console", lambda line: "Security" in line.text and page.alarms.append(line.text))
        yield page
        await browser.close()


async def submit(page, label, text):
    await page.get_by_label(label).fill(text)
    await page.get_by_label(label).press("Enter")


async def test_an_operator_signs_in_adds_resumes_checks_and_blocks(app, site, page):
    site["/feed.xml"] = rss(item("a", title=HOSTILE), title=HOSTILE)
    await page.goto(app.address)
    await submit(page, "Token", "wrong")
    await expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    await submit(page, "Token", "secret")
    await submit(page, "Site or feed to add", site.url(host="a.test"))
    await expect(page.locator("h1")).to_contain_text(HOSTILE, timeout=20_000)

    site["/feed.xml"] = status(403)
    await app.poll()
    for path in ("", "feeds", "hosts/a.test", "feeds/1"):
        await page.goto(app.address + path)
        await expect(page.locator("main")).to_contain_text("403 Forbidden")
        await expect(page.locator("main")).to_contain_text(HOSTILE)
        assert await page.locator("script, [onload]").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") <= 375
    await page.get_by_role("button", name="Resume").click()
    await expect(page.locator("h1 .badge")).to_have_text("active")

    await page.goto(app.address)
    assert await page.locator("svg rect").count() >= 2
    await submit(page, "Feed or page to check", site.url(host="a.test"))
    await expect(page.locator("main")).to_contain_text("blocked", timeout=20_000)
    await page.goto(app.address)
    await submit(page, "Host to block", "a.test")
    await expect(page.locator("main")).to_contain_text("a.test has opted out")
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("Token")).to_be_visible()
    assert page.alarms == []


async def test_a_form_from_another_site_changes_nothing(app):
    signed_in = await app.anyone.post("/sign-in", data={"token": "secret"}, allow_redirects=False)
    cookie = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}
    key = re.search(
        r'name="key" value="(\w+)"', await (await app.anyone.get("/", headers=cookie)).text()
    )[1]

    async def block(headers, **form):
        data = {"host": "a.test", **form}
        return (
            await app.anyone.post("/block", data=data, headers=headers, allow_redirects=False)
        ).status

    assert await block({}, key=key) == 401
    assert await block(cookie) == 403
    assert await block(cookie | {"Origin": "https://evil.example"}, key=key) == 403
    assert await block(cookie | {"Sec-Fetch-Site": "same-site"}, key=key) == 403
    assert (await app.anyone.get("/v1/changes", headers=cookie)).status == 401
    assert not await app.db.value("SELECT count(*) FROM holds")
    assert await block(cookie, key=key) == 303


async def test_signing_out_ends_the_session_on_the_server(app):
    signed_in = await app.anyone.post("/sign-in", data={"token": "secret"}, allow_redirects=False)
    cookie = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}
    page = await (await app.anyone.get("/", headers=cookie)).text()
    key = re.search(r'name="key" value="(\w+)"', page)[1]
    await app.anyone.post("/sign-out", data={"key": key}, headers=cookie, allow_redirects=False)
    assert (await app.anyone.get("/", headers=cookie)).status == 401


async def test_wrong_tokens_are_slowed(app):
    statuses = [(await app.anyone.post("/sign-in", data={"token": "x"})).status for _ in range(6)]
    assert statuses == [401] * 5 + [429]


async def test_a_users_password_does_not_open_the_dashboard(app):
    made = await (await app.http.post("/v1/users/admin/password")).json()
    assert made["user"] == "admin"
    assert (await app.anyone.post("/sign-in", data={"token": made["password"]})).status == 401
