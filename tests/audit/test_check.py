from datetime import UTC, datetime, timedelta

import pytest

from tests.support.sites import Reply, alternate, conditional, html, item, redirect, rss, status


async def codes(app, url, **options):
    result = await app.services.auditor.check(url, **options)
    return {finding["code"] for finding in result["findings"] if finding["severity"] != "info"}


async def test_a_sound_feed_has_nothing_to_mend_and_nothing_is_stored(app, make_site):
    site = make_site(certificate="a.test")
    picture = '<enclosure url="https://giornale.example/a.jpg" type="image/jpeg"/>'
    site["/feed.xml"] = conditional(rss(item("a", extra=picture)))
    result = await app.services.auditor.check(site.url(host="a.test"))
    assert {finding["severity"] for finding in result["findings"]} == {"info"}
    assert (result["requests"], result["robots"]) == (3, {"allowed": True, "rule": None})
    assert (len(site.seen), await app.feeds(), await app.entries()) == (3, [], [])


async def test_each_fault_of_a_feed_is_named(app, site):
    body = rss(
        item("a", guid="0", text="x" * 2000),
        item("b", guid="0", age=None, extra="<pubDate>ieri</pubDate>"),
        "<item><title>Caffè & co</title></item>",
    )
    site["/old"] = redirect("/feed.xml")
    headers = {"ETag": "ignored", "Content-Type": "text/html; charset=utf-8"}
    site["/feed.xml"] = Reply(body.encode("cp1252"), headers=headers)
    assert await codes(app, site.url("/old")) == set(
        "redirect no-https no-compression wrong-content-type wrong-encoding repaired missing-guid "
        "repeated-guid missing-link missing-date unreadable-date missing-image "
        "no-conditional-get".split()
    )


async def test_each_fault_of_a_page_is_named(app, make_site):
    site = make_site(certificate="a.test", not_after=datetime.now(UTC) + timedelta(days=3))
    site["/bad"] = html('<meta name="robots" content="noindex">', '<img src="http://a.test/x.png">')
    site["/good"] = html(
        f'<title>T</title>{alternate("/feed")}<meta name="description" content="D">'
        '<link rel="canonical" href="/good"><link rel="shortcut icon" href="/i.png">'
        + "".join(
            f'<meta property="og:{n}" content="x">' for n in ("title", "description", "image")
        )
    )
    either = {"certificate-expiring", "no-conditional-get"}
    assert await codes(app, site.url("/good", "a.test")) == either
    assert await codes(app, site.url("/bad", "a.test")) == either | set(
        "no-feed-link no-title no-description no-canonical noindex no-opengraph no-favicon "
        "mixed-content".split()
    )


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (status(403), "blocked"),
        (status(403, cf_mitigated="challenge"), "challenge"),
        (status(429), "host-paused"),
        (status(404), "not-found"),
    ],
)
async def test_what_stands_in_the_way_is_a_finding(app, site, answer, code):
    site["/feed.xml"] = answer
    assert code in await codes(app, site.url())


async def test_ignoring_robots_fetches_that_one_url_and_still_names_the_rule(app, site):
    site["/robots.txt"], site["/page"] = "User-agent: *\nDisallow: /", html()
    site["/hop"] = redirect("/elsewhere")
    assert await codes(app, site.url("/page")) == {"robots-disallowed"}
    result = await app.services.auditor.check(site.url("/page"), ignore_robots=True)
    await app.services.auditor.check(site.url("/hop"), ignore_robots=True)
    assert result["robots"] == {"allowed": False, "rule": "Disallow: /"}
    assert site.paths() == ["/robots.txt", "/page", "/hop"]
