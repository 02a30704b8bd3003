"""What the catalogue and the entries' details make of data that the first release wrote."""

import asyncio

from tests.support import releases
from tests.support.papers import paced
from tests.support.sites import Reply, item, rss
from youfeed.ops.embedded import wait_until_stopped

TEXT = "<p>Il testo.</p><p>L'articolo <a href='/a'>a</a> proviene da <a href='/'>Giornale</a>.</p>"
PICTURES = '<img src="https://a.test/wp-includes/images/smilies/x.png"><img src="/foto.jpg">'


def test_old_feeds_get_their_newest_entry_and_their_warnings(embedded, site, tmp_path):
    old = releases.command("0001", tmp_path, embedded.environment)
    site["/daily"], site["/quarterly"], site["/lost"] = paced(1, 100), paced(91, 100), paced(1)
    old("add", *map(site.url, ("/daily", "/quarterly", "/lost")))
    site["/lost"] = Reply(status=410)
    old("poll", "--all")
    asyncio.run(wait_until_stopped(tmp_path / "data"))

    newest = max(entry["published_at"] for entry in embedded.json("entries", "--feed", "1"))
    assert embedded.json("show", "1")["last_entry_at"] == newest
    embedded("poll", "--all")
    codes = [[warning["code"] for warning in feed["warnings"]] for feed in embedded.json("feeds")]
    assert codes == [["frozen"], [], ["moved"]]


def test_the_upgrade_lists_what_is_public_and_edits_no_entry(embedded, site, tmp_path):
    old = releases.command("0001", tmp_path, embedded.environment)
    entry = item("a", text=PICTURES + TEXT, extra="<category>Cronaca</category>")
    site["*"] = Reply(rss(entry, channel="<language>it</language>"), headers={"ETag": '"kept"'})
    old("add", site.url("/followed"), site.url("/followed?key=1"))
    old("import", "-", "--no-follow", stdin=site.url("/offered"))
    old("import", "-", "--user", "ada", stdin=site.url("/left"))
    old("remove", site.url("/left"), "--user", "ada")
    before = old.json("entries")
    asyncio.run(wait_until_stopped(tmp_path / "data"))

    site.seen.clear()
    assert embedded.json("poll", "--all")["edited_entries"] == 0
    assert [request.headers["If-None-Match"] for request in site.seen] == ['"kept"'] * 2
    feeds = embedded.json("feeds")
    assert [feed["url"] for feed in feeds if feed["listed"]] == [
        site.url("/followed"),
        site.url("/offered"),
    ]
    assert feeds[0]["language"] == "it"
    details = {"categories": [], "backlog": True, "edited_at": None}
    after = embedded.json("entries")
    assert (
        len(after) == 2
        and [new | was | details for new, was in zip(after, before, strict=True)] == after
    )
