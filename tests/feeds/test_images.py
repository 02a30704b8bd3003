"""Promises on image look-ups."""

import pytest

from tests.support.sites import Reply, html, item, rss, status
from youfeed.entries import changes
from youfeed.feeds import stream

PICTURED = html('<meta property="og:image" content="/photo.jpg">')


@pytest.fixture
async def app(make_app):
    return await make_app(image_lookups=3)


async def follow(app, site, count, *more):
    entries = [item(f"s{n}", link=site.url(f"/s{n}"), age=60 * n) for n in range(count)]
    site["/feed.xml"] = rss(*entries, *more)
    await app.add(site.url())


def pages(site):
    return [path for path in site.paths() if path not in ("/robots.txt", "/feed.xml")]


async def test_recent_entries_without_a_picture_are_looked_up_once_newest_first(app, site):
    site["*"] = PICTURED
    site["/s1"] = html('<meta name="twitter:image" content="/tweet.jpg">')
    site["/s2"] = html(body='<meta property="og:image" content="/in-the-body.jpg">')
    own = '<enclosure url="https://giornale.example/own.jpg" type="image/jpeg"/>'
    old = item("old", link=site.url("/old"), age=49 * 3600)
    await follow(app, site, 4, old, item("own", link=site.url("/own"), extra=own))
    cursor = await changes.present(app.db)
    await app.poll()
    assert pages(site) == ["/s0", "/s1", "/s2"]
    await app.poll()
    await app.poll()
    assert pages(site) == ["/s0", "/s1", "/s2", "/s3"]
    late = (await stream.read(app.db, cursor, 100)).entries
    assert [(entry.title, entry.image_url) for entry in late] == [
        ("s0", site.url("/photo.jpg")),
        ("s1", site.url("/tweet.jpg")),
        ("s3", site.url("/photo.jpg")),
    ]


async def test_a_page_is_read_no_further_than_its_head(app, site):
    head = b"HTTP/1.1 200 OK\r\nContent-Length: 90000000\r\n\r\n"
    site["*"] = Reply(raw=head + PICTURED.body.encode() + b" " * 3_000_000)
    await follow(app, site, 1)
    await app.poll()
    assert (await app.entries())[0]["image_url"] == site.url("/photo.jpg")


async def test_an_edit_keeps_the_picture_that_was_looked_up(app, site):
    site["*"] = PICTURED
    await follow(app, site, 1)
    await app.poll()
    site["/feed.xml"] = rss(item("s0", link=site.url("/s0"), title="Edited"))
    await app.poll()
    [entry] = await app.entries()
    assert (entry["title"], entry["image_url"]) == ("Edited", site.url("/photo.jpg"))


@pytest.mark.parametrize(("page", "most"), [(PICTURED, 20), (html(), 5), (status(403), 1)])
async def test_a_host_gets_20_a_day_and_none_after_5_misses_or_a_refusal(app, site, page, most):
    site["*"] = page
    await follow(app, site, 30)
    for _ in range(8):
        await app.poll()
    assert len(pages(site)) == most
    assert (await app.feed())["state"] == "active"


async def test_a_refused_feeds_look_ups_stop_with_it(app, site):
    await follow(app, site, 3)
    site["/feed.xml"] = status(403)
    await app.poll()
    assert pages(site) == []


async def test_look_ups_obey_robots_txt(app, site):
    site["/robots.txt"], site["*"] = "User-agent: *\nDisallow: /s0", PICTURED
    await follow(app, site, 2)
    await app.poll()
    assert pages(site) == ["/s1"]
