"""What the catalogue and the entries' details make of data that the first release wrote."""

import asyncio

from tests.support import releases
from tests.support.sites import Reply, item, rss
from youfeed.ops.embedded import wait_until_stopped

TEXT = "<p>Il testo.</p><p>L'articolo <a href='/a'>a</a> proviene da <a href='/'>Giornale</a>.</p>"
PICTURES = '<img src="https://a.test/wp-includes/images/smilies/x.png"><img src="/foto.jpg">'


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
