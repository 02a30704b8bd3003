"""What a feed signals about its excerpts, its pictures and being listed."""

import json

import pytest

from tests.support.sites import Reply, html, item, rss, status
from youfeed.admin import actions, reports
from youfeed.admin.record import WITHOUT_NOTE
from youfeed.alerts import alerts, webhooks
from youfeed.entries import changes
from youfeed.feeds import listing, records, stream
from youfeed.feeds.outcomes import after_push
from youfeed.feeds.readings import parse
from youfeed.urls import Url

TEXT = "Una frana ha chiuso la statale vicino a Zafferana, e nessuno si è fatto male."
PICTURE = "https://giornale.example/foto.jpg"
WHOLE, BARE = (TEXT, PICTURE), (None, None)
NOTHING = "nosnippet, max-image-preview:none"
BLOCK = '<i:block xmlns:i="http://www.itunes.com/dtds/podcast-1.0.dtd">yes</i:block>'


def article(name, **options):
    picture = f'<enclosure url="{PICTURE}" type="image/jpeg"/>'
    return item(name, text=TEXT, extra=picture, **options)


def tagged(body, tags):
    return Reply(body, headers={"X-Robots-Tag": tags} if tags else {})


async def shown(app, **query):
    return [(entry["summary"], entry["image_url"]) for entry in await app.entries(**query)]


async def test_a_signal_holds_from_the_first_read_and_is_named(app, site):
    site["/feed.xml"] = tagged(rss(article("a")), "noindex, max-snippet:30, noimageindex")
    await app.add(site.url())
    assert await shown(app) == [("Una frana ha chiuso la…", None)]
    assert await app.titles(search="Zafferana") == []
    assert (await reports.show(app.db, "1"))["signals"] == ["max-snippet:30", "noimageindex"]
    found = (await app.services.auditor.check(site.url(), fresh=True))["findings"]
    named = [one["message"] for one in found if one["code"] == "signal"]
    assert ["max-snippet:30" in named[0], "noimageindex" in named[1]] == [True, True]


async def test_each_header_has_its_own_bot(app, site):
    body = rss(article("a")).encode()
    head = "X-Robots-Tag: googlebot: noimageindex\r\nX-Robots-Tag: nosnippet\r\n"
    head = f"HTTP/1.1 200 OK\r\n{head}Content-Length: {len(body)}\r\n\r\n"
    site["/feed.xml"] = Reply(raw=head.encode() + body)
    await app.add(site.url())
    assert await shown(app) == [(None, PICTURE)]


@pytest.mark.parametrize("answer", [304, 200])
async def test_what_is_stored_is_withdrawn_and_comes_back_as_no_news(app, site, answer):
    site["/feed.xml"] = rss(article("left"))
    await app.add(site.url())
    site["/feed.xml"] = body = rss(article("stays", link="", guid="", age=None))
    await app.poll()
    before, cursor = await app.entries(), await changes.present(app.db)
    await alerts.add_alert(app.db, "admin", "Zafferana", None)
    await webhooks.add_webhook(app.db, site.url("/hook"), ["alert"])

    site["/feed.xml"] = (
        tagged(body, NOTHING) if answer == 200 else status(304, X_Robots_Tag=NOTHING)
    )
    await app.poll()
    page = await stream.read(app.db, cursor, 100)
    assert [(entry.summary, entry.image_url) for entry in page.entries] == [BARE, BARE]
    assert not await app.db.value("SELECT true FROM entries e WHERE e::text ~* 'zafferan|foto'")
    site["/feed.xml"] = status(304)
    await app.poll()
    assert (await reports.show(app.db, "1"))["signals"]

    site["/feed.xml"] = body
    await app.poll()
    assert await app.entries() == [before[0], before[1] | {"summary": None, "image_url": None}]
    assert [entry.title for entry in (await stream.read(app.db, page.cursor, 9)).entries] == [
        "stays"
    ]
    assert await app.titles(search="Zafferana") == ["stays"]
    assert site.requests("/hook") == []


async def test_waiting_messages_and_first_wordings_lose_it_too(app, site):
    site["/feed.xml"], site["/hook"] = rss("old"), status(500)
    await app.add(site.url())
    await alerts.add_alert(app.db, "admin", "frana", None)
    await webhooks.add_webhook(app.db, site.url("/hook"), ["alert"])
    await webhooks.add_webhook(app.db, site.url("/hook"), ["changes"])
    site["/feed.xml"] = body = rss(article("frana"))
    await app.poll()
    await app.db.execute("INSERT INTO first_wordings SELECT id, title, summary FROM entries")
    await app.db.execute("UPDATE webhooks SET retry_at = now() + interval '1 min'")
    holding = """
        SELECT count(*) FROM (SELECT body FROM outbox UNION ALL SELECT summary FROM first_wordings)
        AS waiting WHERE body ~ 'Zafferana|foto'
    """
    assert await app.db.value(holding) == 3
    site["/feed.xml"] = tagged(body, NOTHING)
    await app.poll()
    assert await app.db.value(holding) == 0
    site["/hook"] = status(204)
    site.seen.clear()
    await app.let_pass(600)
    await app.services.sender().send_once()
    sent = [json.loads(request.body) for request in site.requests("/hook")]
    assert {message["type"] for message in sent} == {"alert", "changes"}
    assert "Zafferana" not in str(sent)


async def test_a_push_is_held_to_the_feeds_signals(app, site):
    site["/feed.xml"] = tagged(rss(article("a")), NOTHING)
    await app.add(site.url())
    feed, committer = await records.by_id(app.db, 1), app.services.websub._committer
    body = rss(article("b")).encode()
    pushed = await parse(app.services.settings, body, Url.parse(feed.url), None)
    found = await committer.compare_push(feed, pushed)
    assert await committer.commit(feed, after_push(feed, found, app.db.now()))
    assert await shown(app) == [BARE, BARE]


@pytest.mark.parametrize("sender", ["/sitemap.xml", "/news.xml"])
async def test_a_sitemap_or_its_child_may_signal(app, site, sender):
    image = 'xmlns:i="http://www.google.com/schemas/sitemap-image/1.1"'
    bodies = {
        "/sitemap.xml": f"<sitemapindex><sitemap><loc>{site.url('/news.xml')}</loc></sitemap>"
        "</sitemapindex>",
        "/news.xml": f"<urlset><url><loc>{site.url('/una-frana-in-via-roma')}</loc>"
        f"<i:image {image}><i:loc>{PICTURE}</i:loc></i:image></url></urlset>",
    }
    site.routes |= bodies
    await app.add(site.url("/sitemap.xml"), sitemap=True)
    assert await shown(app) == [(None, PICTURE)]
    site[sender] = tagged(bodies[sender], "noimageindex")
    await app.poll()
    assert await shown(app) == [BARE]
    site.routes |= bodies
    await app.poll()
    await app.poll()
    assert await shown(app) == [(None, PICTURE)]


async def test_a_signal_binds_only_its_own_feed_and_what_is_merged_into_it(app, site):
    site["/feed.xml"], site["/old.xml"] = rss(article("a")), rss(article("b"))
    site["/own.xml"] = tagged(rss(article("a")), NOTHING)
    await app.add(site.url())
    await app.add(site.url("/own.xml"), "eve")
    assert (await shown(app, feed_id=1), await shown(app, feed_id=2)) == ([WHOLE], [BARE])
    await app.move(await app.add(site.url("/old.xml"), "eve"), site.url("/own.xml"))
    assert await shown(app, feed_id=2) == [BARE, BARE]
    site["/own.xml"] = status(301, Location=site.url(), X_Robots_Tag=NOTHING)
    for _ in range(4):
        await app.poll()
    assert await shown(app, user="admin") == [WHOLE]


async def test_no_picture_is_looked_up_or_taken_against_a_signal(make_app, site):
    app = await make_app(image_lookups=9)
    pictured = f'<meta property="og:image" content="{PICTURE}">'
    site["*"] = html(pictured)
    site["/meta"] = html(pictured + '<meta name="robots" content="noimageindex">')
    site["/header"] = tagged(html(pictured).body, "max-image-preview:none")
    site["/feed.xml"] = rss(*(item(n, link=site.url(f"/{n}")) for n in ("meta", "header", "free")))
    site["/other.xml"] = tagged(rss(item("spared", link=site.url("/spared"))), "noimageindex")
    await app.import_(site.url(), site.url("/other.xml"))
    await app.poll()
    await app.poll()
    assert [entry["title"] for entry in await app.entries() if entry["image_url"]] == ["free"]
    assert site.requests("/spared") == []


async def test_a_feed_that_asks_not_to_be_listed_is_listed_only_by_name(app, site):
    async def state():
        suggested = await listing.listing(app.db, listing.Filter(suggested=True))
        return (await app.feed())["listed"], bool(suggested)

    site["/feed.xml"] = rss("a")
    await app.import_(site.url(), publish=True)
    await app.poll()
    assert await state() == (True, False)
    site["/feed.xml"] = rss("a", channel=BLOCK)
    await app.poll()
    await app.import_(site.url(), publish=True)
    assert await state() == (False, False)
    site["/feed.xml"] = rss("a")
    await app.poll()
    assert await state() == (False, True)
    chosen, listed = await records.by_ids(app.db, [1]), actions.FeedOptions(listed=True)
    await actions.set_options(app.db, app.services.settings, chosen, listed, WITHOUT_NOTE)
    site["/feed.xml"] = rss("a", channel=BLOCK)
    await app.poll()
    assert await state() == (True, False)
