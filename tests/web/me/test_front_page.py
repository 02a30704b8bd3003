"""Subjects and the column of the newest, on the front page and on a story's page."""

from tests.stories.support import AFFAIR, BRIDGE, POOL, Press
from tests.stories.test_shares import burst
from tests.web.me.test_browser import OVERFLOW, findings
from tests.web.test_subjects import move

HOUR = 3600


async def follow(press, app):
    for host in press.feeds:
        await app.add(press.site.url(host=host), "anna")


async def test_a_subject_is_one_block_whose_stories_are_read_one_by_one(app, site, anna):
    press = Press(site, app)
    for host, title, hours in zip("abc", AFFAIR, (45, 25, 5), strict=True):
        await press.publish(f"{host}.test", title, age=hours * HOUR)
    await press.publish("a.test", POOL, age=6 * HOUR)
    await move(app, 1, 1, 2, 3)
    await follow(press, app)
    fire, arrest, funeral = AFFAIR
    page = await anna.get("/me")
    assert page.all(".headline") == [funeral, POOL]
    assert page.all(".lead .related a") == [arrest, fire]
    assert page.all(".related small") == ["1 day ago · b.test", "2 days ago · a.test"]

    await anna.post("/me/marks", read=1, covers=page.attribute(".lead [name=covers]"))
    story = await anna.get(page.attribute(".related a", "href"))
    assert story.all(".development a") == [fire, arrest, funeral]
    assert story.one(".development [aria-current]") == story.one(".headline") == arrest
    assert story.one(".development .read a") == funeral
    unread = await anna.get("/me?unread=1")
    assert (unread.all(".headline"), unread.all(".related a")) == ([arrest, POOL], [fire])


async def test_a_card_tells_when_its_story_last_grew_and_who_else_has_it(app, site, anna):
    press = Press(site, app)
    for hours, host in enumerate("abcdef"):
        await press.publish(f"{host}.test", BRIDGE[0], age=(9 - hours) * HOUR, text="Ad Asti.")
        await press.publish(f"{host}.test", POOL, age=HOUR)
    await follow(press, app)
    page = await anna.get("/me")
    assert page.one(".seconds time") == "updated 4 hours ago"
    assert page.one(".seconds .also").endswith("c.test and one more")


async def test_just_in_has_the_newest_of_a_single_source_on_every_page(app, site, anna):
    await burst(press := Press(site, app), app, a=30)
    await follow(press, app)
    newest = (await anna.get("/me/latest")).all(".headline")[:12]
    first = await anna.get("/me")
    second = await anna.get(first.attribute("[rel=next]", "href"))
    assert first.all(".latest .headline") == second.all(".latest .headline") == newest
    ids = [node.id for node in first.html.css("[id]")]
    assert len(ids) == len(set(ids))


async def test_a_burst_takes_a_third_of_the_top_and_of_just_in(app, site, anna):
    await burst(press := Press(site, app), app, a=27, b=4, c=4, d=4)
    await follow(press, app)
    page = await anna.get("/me")
    third_each = [f"{name}.test" for name in "abc" for _ in range(4)]
    assert page.all(".card:not(.brief) .kicker") == page.all(".brief .kicker") == third_each


async def test_a_subject_passes_axe_and_fits_a_phone(app, site, browse):
    await burst(press := Press(site, app), app, a=8)
    await move(app, 1, *range(1, 9))
    await follow(press, app)
    page = await browse(320)
    assert (await findings(page), await page.evaluate(OVERFLOW)) == ([], 0)
    await page.get_by_role("link", name="How it has developed").click()
    await page.locator(".development li").nth(7).wait_for()
    assert (await findings(page), await page.evaluate(OVERFLOW)) == ([], 0)


async def test_show_more_leaves_just_in_as_it_is(app, site, browse):
    await burst(press := Press(site, app), app, a=20)
    await follow(press, app)
    page = await browse()
    await page.click("a[data-more]")
    await page.locator("#rest .card").nth(15).wait_for()
    assert await page.locator(".latest .card").count() == 12
