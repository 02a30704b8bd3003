import pytest

from tests.support.sites import alternate, html, redirect, rss
from youfeed.admin import publishers
from youfeed.errors import NotFound
from youfeed.feeds import records
from youfeed.feeds.catalogue import listed_feed, search_catalogue, set_listed, set_title
from youfeed.reading import following, subscriptions


async def catalogue(app, text=""):
    return [feed.url for feed in (await search_catalogue(app.db, text, 100))[0]]


async def offer(app, *titled):
    outlines = "".join(f'<outline text="{title}" xmlUrl="{url}"/>' for title, url in titled)
    listed = following.read_import(f"<opml><body>{outlines}</body></opml>".encode(), "list")
    await following.store_import(app.db, app.services.settings, None, listed)


async def redirect_for_good(app, site, path, target):
    site[path] = redirect(target)
    for _ in range(3):
        await app.poll()


async def suggestions(app):
    return [feed["url"] for feed in await app.feeds(suggested=True)]


@pytest.mark.parametrize(
    ("user", "typed", "announced", "becomes"),
    [
        ("admin", "/", "/notizie.xml", "listed"),
        ("admin", "/", "/notizie.xml?lang=it", "listed"),
        ("admin", "/", "/rss?auth=7", "suggested"),
        ("admin", "/feeds/qualunque.xml", "/feeds/qualunque.xml", None),
        ("admin", "/", "/", None),
        ("admin", "/soci", "/notizie.xml", None),
        ("ada", "/", "/notizie.xml", "suggested"),
        ("ada", "/soci", "/rss?auth=7", None),
        ("ada", "/?token=secret", "/notizie.xml", None),
        ("ada", "/feed.xml", "/feed.xml", None),
    ],
)
async def test_what_adding_lists(app, site, user, typed, announced, becomes):
    site[typed], site[announced] = html(alternate(announced)), rss("a")
    feed = await app.feed(await app.add(site.url(typed), user))
    assert feed["listed"] is (becomes == "listed")
    assert await catalogue(app) == [site.url(announced)] * (becomes == "listed")
    assert await suggestions(app) == [site.url(announced)] * (becomes == "suggested")


@pytest.mark.parametrize("before", ["nothing", "discover", "add", "import"])
async def test_the_operator_s_site_is_listed_whatever_a_reader_did_before(app, site, before):
    site["/"], site["/feed.xml"] = html(""), rss("a")
    if before == "discover":
        await app.services.discovery.discover(site.url("/"))
    elif before == "add":
        await app.add(site.url("/"), "ada")
    elif before == "import":
        await app.import_(site.url("/"), user="ada")
        await app.poll()
    await app.add(site.url("/"))
    assert (await catalogue(app), await suggestions(app)) == ([site.url()], [])


@pytest.mark.parametrize("discovers_first", [True, False])
async def test_a_typed_feed_is_suggested_if_discovery_finds_it_too(app, site, discovers_first):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    steps = [app.services.discovery.discover(site.url("/")), app.add(site.url(), "ada")]
    for step in steps if discovers_first else reversed(steps):
        await step
    assert (await catalogue(app), await suggestions(app)) == ([], [site.url()])


async def test_an_imported_site_is_suggested_once_its_feed_is_found(app, site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    await app.import_(site.url("/"), user="ada")
    assert await suggestions(app) == []
    await app.poll()
    assert (await catalogue(app), await suggestions(app)) == ([], [site.url()])


async def test_an_import_for_users_to_follow_lists_all_but_what_looks_secret(app):
    urls = [
        "https://a.test/f",
        "https://b.test/f?key=1",
        "https://u:p@c.test/f",
        "https://d.test/f",
    ]
    await app.import_(urls[3], "https://e.test/f", user="ada")
    await offer(app, *(("Title", url) for url in urls))
    assert await catalogue(app) == [urls[3], urls[0]]


async def test_a_feed_stays_listed_until_the_operator_unlists_it(app):
    await app.import_("https://a.test/f", publish=True)
    await subscriptions.unfollow(app.db, "admin", 1)
    assert await catalogue(app) == ["https://a.test/f"]
    await set_listed(app.db, 1, False)
    with pytest.raises(NotFound):
        await listed_feed(app.db, 1)


async def test_what_the_operator_has_unlisted_is_listed_only_by_asking(app, site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    await set_listed(app.db, await app.add(site.url("/")), False)
    await app.add(site.url("/"))
    await offer(app, ("Title", site.url()))
    assert (await catalogue(app), await suggestions(app)) == ([], [])
    await app.add(site.url("/"), publish=True)
    assert await catalogue(app) == [site.url()]


async def test_a_reader_who_came_first_does_not_decide_what_the_operator_imports(app):
    await app.import_(*(f"https://a.test/{n}" for n in range(200)), user="ada")
    assert await app.wait_of(200) > 60
    opml = b'<opml><body><outline text="Eco" type="sitemap" xmlUrl="https://a.test/199"/></body></opml>'
    await following.store_import(
        app.db, app.services.settings, None, following.read_import(opml, "list")
    )
    feed = await records.by_id(app.db, 200)
    assert (feed.kind, feed.description.title) == ("sitemap", "Eco")
    assert await app.wait_of(200) <= 0


async def test_the_operator_s_title_outlasts_polls_until_it_is_taken_back(app, site):
    site["/feed.xml"] = rss("a")
    await app.add(site.url(), publish=True)
    await set_title(app.db, 1, "Il Quotidiano")
    site["/feed.xml"] = rss("b", title="Home page")
    await app.poll()
    assert (await app.feed())["title"] == "Il Quotidiano"
    assert await catalogue(app, "quotid") == [site.url()]
    await set_title(app.db, 1, None)
    assert (await app.feed())["title"] == "Home page"


async def test_search_finds_parts_of_titles_and_hosts_in_any_case_and_accents(app):
    unita, sole, news = "https://u.test/f", "https://www.ilsole24ore.test/f", "https://n.test/f"
    await offer(app, ("L’Unità della Città", unita), ("100% Economia", sole), ("Новости Å", news))
    for text, found in {
        "unita": [unita],
        "l'UNITÀ": [unita],
        "citta unità": [unita],
        "sole24": [sole],
        "https://www.ilsole24ore.test/art/1": [sole],
        "%": [sole],
        "％": [sole],
        "НОВОСТ": [news],
        "_": [],
        "\\": [],
        "unita economia": [],
        "\0 ": [unita, sole, news],
    }.items():
        assert await catalogue(app, text) == found, text


async def test_a_user_s_own_title_is_not_in_the_catalogue(app):
    opml = b'<opml><body><outline text="Segreto" xmlUrl="https://a.test/f"/></body></opml>'
    await following.store_import(
        app.db, app.services.settings, "ada", following.read_import(opml, "list")
    )
    await app.import_("https://a.test/f", publish=True)
    assert await catalogue(app, "segreto") == []
    assert (await listed_feed(app.db, 1)).title is None


@pytest.mark.parametrize(
    ("merges", "target", "is_listed"),
    [(False, "/new", True), (False, "/new?token=7", False), (True, "/new", True)],
)
async def test_a_feed_stays_listed_at_a_new_plain_address(app, site, merges, target, is_listed):
    site["/"], site["/feed.xml"], site[target] = html(alternate("/feed.xml")), rss("a"), rss("a")
    await app.add(site.url("/"))
    if merges:
        await app.add(site.url(target), "bea")
    await redirect_for_good(app, site, "/feed.xml", target)
    assert [(feed["url"], feed["listed"]) for feed in await app.feeds()] == [
        (site.url(target), is_listed)
    ]


@pytest.mark.parametrize("entries", [["public"], ["public", "paid"]])
async def test_a_redirect_takes_no_private_entry_to_a_public_feed(app, site, entries):
    site["/feed.xml"], site["/members?token=7"] = rss("public"), rss(*entries)
    await app.add(site.url(), "bea")
    await app.add(site.url("/members?token=7"), "ada")
    await redirect_for_good(app, site, "/members?token=7", "/feed.xml")
    assert len(await app.feeds()) == 1
    assert await app.titles(user="bea") == ["public"]
    assert await app.titles(user="ada") == sorted(entries)


async def test_a_feed_that_was_unlisted_stays_so_through_a_merge(app):
    await app.import_("https://a.test/f", "https://b.test/f", publish=True)
    await set_listed(app.db, 1, False)
    await app.move(1, "https://b.test/f")
    assert await catalogue(app) == []


async def test_a_feed_s_icon_is_its_own_or_else_its_site_s(app, site):
    icon = '<link rel="icon" href="/icon.png">'
    site["a.test/"] = html(alternate("/feed.xml") + icon)
    site["other.test/"] = html(alternate(site.url(host="a.test")) + icon)
    site["/feed.xml"] = rss("a")
    for host in ("a.test", "other.test"):
        await app.add(site.url("/", host), "ada")
        assert (await app.feed())["icon_url"] == site.url("/icon.png", "a.test")
    site["/feed.xml"] = rss("a", channel="<image><url>https://a.test/logo.png</url></image>")
    await app.poll()
    assert (await app.feed())["icon_url"] == "https://a.test/logo.png"
    assert not [request for request in site.seen if request.path.endswith(".png")]


async def test_a_reader_s_discovery_gives_a_listed_feed_no_icon(app, site):
    site["/"] = html(alternate("/feed.xml") + '<link rel="icon" href="/icon.png">')
    site["/feed.xml"] = rss("a")
    await app.add(site.url(), publish=True)
    await app.add(site.url("/"), "ada")
    assert (await app.feed())["icon_url"] is None
    await app.add(site.url("/"))
    assert (await app.feed())["icon_url"] == site.url("/icon.png")


async def test_a_site_that_has_opted_out_is_not_offered(app):
    await offer(app, ("Uno", "https://a.test/feed"), ("Due", "https://b.test/feed"))
    await publishers.block(app.db, "a.test")
    assert await catalogue(app) == ["https://b.test/feed"]


def test_the_command_lists_and_names_a_feed(youfeed):
    youfeed("import", "-", "--user", "ada", stdin="https://a.test/f")
    feed = youfeed.json("set", "1", "--listed", "--title", "L’Eco")
    assert (feed["listed"], feed["title"]) == (True, "L’Eco")
    feed = youfeed.json("set", "1", "--unlisted", "--title", "")
    assert (feed["listed"], feed["title"]) == (False, None)


def test_only_set_lists_what_looks_secret_and_nothing_lists_a_password(youfeed):
    urls = ["https://a.test/f", "https://b.test/3f9a1c77e0b24d58a6.xml", "https://u:p@c.test/f"]
    assert "--listed" in youfeed("import", "-", stdin="\n".join(urls)).stdout
    assert youfeed.json("catalogue") == []
    said = youfeed("import", "-", "--listed", stdin="\n".join(urls)).stdout
    assert "Listed 1 feed, but not 2" in said
    assert "password" in youfeed("set", "2", "3", "--listed", status=1).stderr
    assert [feed["id"] for feed in youfeed.json("catalogue")] == [1]
    assert [feed["listed"] for feed in youfeed.json("set", "1", "2", "--listed")] == [True, True]
    assert "3f9a1c" not in youfeed("catalogue").stdout


def test_the_commands_tell_what_is_listed_and_suggested(youfeed, site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    assert "It is listed" in youfeed("add", site.url("/", "a.test")).stdout
    assert "youfeed set 2 --listed" in youfeed("add", site.url(host="b.test")).stdout
    youfeed("add", site.url("/", "c.test"), site.url("/", "d.test"), "--user", "ada")
    youfeed("add", site.url("/", "d.test"), "--user", "bea")
    assert [feed["id"] for feed in youfeed.json("catalogue")] == [1]
    assert [feed["id"] for feed in youfeed.json("catalogue", "--suggestions")] == [4, 3]
    assert "c.test" in youfeed("catalogue", "--suggestions").stdout
