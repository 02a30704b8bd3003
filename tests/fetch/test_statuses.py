"""Every status, with a body and without, for a feed and for robots.txt."""

from http import HTTPStatus

import pytest

from tests.support.sites import Reply, rss

# With those of nginx, Cloudflare and LinkedIn, and some that nobody has defined.
STATUSES = [*map(int, HTTPStatus), 299, 399, 444, 499, 520, 599, 600, 999]
INTERIM = (100, 102, 103)
WITHOUT_BODY = (204, 304)
CAUSES = {
    304: "not_modified",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    410: "gone",
    429: "throttled",
    451: "legal_block",
} | dict.fromkeys(INTERIM, "bad_response")


def answer(status, body):
    head = f"HTTP/1.1 {status} Any\r\nContent-Length: {len(body)}\r\n\r\n"
    return Reply(raw=(head + body).encode())


async def outcomes(app, site, path, body):
    """What each status does to the poll of a feed that has worked, each on a host of its own."""
    site["/feed.xml"] = rss("a")
    await app.import_(*(site.url(host=f"www.s{status}.test") for status in STATUSES))
    assert set(await app.poll()) == {"updated"}
    for status in STATUSES:
        site[f"www.s{status}.test{path}"] = answer(status, body)
    await app.db.execute("DELETE FROM robots")
    results = []
    await app.services.poll_once(None, early=True, report=results.append)
    return {int(result.url.partition("www.s")[2][:3]): result.outcome for result in results}


@pytest.mark.parametrize("body", ["", rss("b", "a")], ids=["empty", "a feed"])
@pytest.mark.slow
async def test_every_status_of_a_feed_has_its_outcome(app, site, body):
    def expected(status):
        if not 200 <= status < 300:
            return CAUSES.get(status, "http_error")
        return "updated" if body and status not in WITHOUT_BODY else "not_a_feed"

    assert await outcomes(app, site, "/feed.xml", body) == {s: expected(s) for s in STATUSES}


@pytest.mark.parametrize("body", ["", "User-agent: *\nDisallow: /"], ids=["empty", "rules"])
@pytest.mark.slow
async def test_every_status_of_robots_txt_has_its_outcome(app, site, body):
    def expected(status):
        if status == 429:
            return "throttled"
        if status == 304 or not 200 <= status < 500:
            return "robots_unavailable"
        has_rules = body and status < 300 and status not in WITHOUT_BODY
        return "disallowed" if has_rules else "unchanged"

    assert await outcomes(app, site, "/robots.txt", body) == {s: expected(s) for s in STATUSES}
