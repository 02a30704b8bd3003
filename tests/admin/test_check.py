import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme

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
        f'{alternate("/feed")}<link rel="shortcut icon" href="/i.png">'
        '<meta property="og:image" content="/foto.jpg">'
    )
    either = {"certificate-expiring", "no-conditional-get"}
    assert await codes(app, site.url("/good", "a.test")) == either
    assert await codes(app, site.url("/bad", "a.test")) == either | set(
        "no-feed-link no-opengraph no-favicon mixed-content".split()
    )
    assert site.paths() == ["/robots.txt", "/good", "/bad"]
    assert "no-hsts" not in await findings(app, site.url("/good", "a.test"))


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


async def findings(app, url, **options):
    result = await app.services.auditor.check(url, **options)
    return {finding["code"]: finding["message"] for finding in result["findings"]}


async def test_a_followed_feed_that_serves_a_page_is_not_audited_as_a_page(app, site):
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    site["/feed.xml"] = html(alternate("/new.xml"))
    found = await findings(app, site.url(), fresh=True)
    assert "not a feed" in found["not-a-feed"] and site.url("/new.xml") in found["feed-links"]
    assert not {"no-favicon", "no-opengraph"} & set(found)


async def test_the_age_of_the_copy_of_robots_txt_is_told(app, site):
    site["/robots.txt"] = "User-agent: *\nDisallow: /"
    assert "robots-age" not in await findings(app, site.url(), fresh=True)
    await app.let_pass(3 * 3600)
    assert "3 hours ago" in (await findings(app, site.url(), fresh=True))["robots-age"]


async def test_faulty_entries_are_named(app, site):
    site["/feed.xml"] = rss("<item/>", item("Sana"), item("Senza data", age=None))
    assert "See no. 2 “Senza data”." in (await findings(app, site.url()))["missing-date"]


async def test_a_429_says_until_when_the_host_is_paused(app, site):
    site["/feed.xml"] = status(429)
    assert "None of its feeds is polled until 2" in (await findings(app, site.url()))["host-paused"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("expired", "has expired"), ("name", "mismatch"), ("authority", "local issuer")],
)
async def test_a_bad_certificate_is_an_error_that_names_its_fault(app, make_site, fault, words):
    past = datetime.now(UTC) - timedelta(days=2)
    dates = (
        {"not_before": past - timedelta(days=9), "not_after": past} if fault == "expired" else {}
    )
    site = make_site(certificate="other.test" if fault == "name" else "a.test", **dates)
    if fault == "authority":
        site.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert("a.test").configure_cert(site.tls)
    result = await app.services.auditor.check(site.url(host="a.test"))
    [finding] = result["findings"]
    assert (finding["code"], finding["severity"]) == ("tls", "error")
    assert words in finding["message"] and site.seen == []
