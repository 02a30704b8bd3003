import pytest

from tests.support.sites import alternate, html, redirect, rss
from youfeed import feeds, users
from youfeed.admin import actions, options
from youfeed.errors import NotFound, YoufeedError
from youfeed.users import lists


async def catalogue(app, text=""):
    return [feed.url for feed in (await feeds.search_catalogue(app.db, text, 100))[0]]


async def offer(app, *titled):
    outlines = "".join(f'<outline text="{title}" xmlUrl="{url}"/>' for title, url in titled)
    listed = lists.read(f"<opml><body>{outlines}</body></opml>".encode(), "list")
    await lists.store(app.db, app.services.settings, None, listed)


async def redirect_for_good(app, site, path, target):
    site[path] = redirect(target)
    for _ in range(3):
        await app.poll()


@pytest.mark.parametrize(
    ("user", "typed", "announced", "is_listed"),
    [
        ("ada", "/", "/feed.xml", True),
        ("ada", "/", "/feed.xml?lang=it", True),
        ("ada", "/?token=secret", "/feed.xml", False),
        ("ada", "/feed.xml", "/feed.xml", False),
        ("admin", "/feed.xml", "/feed.xml", True),
        ("admin", "/feed.xml?lang=it", "/feed.xml?lang=it", False),
    ],
)
async def test_what_adding_lists(app, site, user, typed, announced, is_listed):
    site[typed], site[announced] = html(alternate(announced)), rss("a")
    assert (await app.feed(await app.add(site.url(typed), user)))["listed"] is is_listed
    assert await catalogue(app) == [site.url(announced)] * is_listed


@pytest.mark.parametrize("discovers_first", [True, False])
async def test_a_typed_feed_is_listed_if_discovery_finds_it_too(app, site, discovers_first):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    steps = [app.services.discovery.discover(site.url("/")), app.add(site.url(), "ada")]
    for step in steps if discovers_first else reversed(steps):
        await step
    assert await catalogue(app) == [site.url()]


async def test_an_imported_site_is_listed_once_its_feed_is_found(app, site):
    site["/"], site["/feed.xml"] = html(alternate("/feed.xml")), rss("a")
    await app.import_(site.url("/"), user="ada")
    assert await catalogue(app) == []
    await app.poll()
    assert await catalogue(app) == [site.url()]


async def test_an_import_for_users_to_follow_lists_all_but_queries_and_passwords(app):
    urls = ["https://a.test/f", "https://b.test/f?k=1", "https://u:p@c.test/f", "https://d.test/f"]
    await app.import_(urls[3], "https://e.test/f", user="ada")
    await offer(app, *(("Title", url) for url in urls))
    assert await catalogue(app) == [urls[3], urls[0]]


async def test_a_feed_that_admin_unfollows_leaves_the_catalogue(app):
    for user in ("admin", "ada"):
        await app.import_("https://a.test/f", user=user)
    assert await catalogue(app) == ["https://a.test/f"]
    await users.unfollow(app.db, "admin", 1)
    with pytest.raises(NotFound):
        await feeds.listed_feed(app.db, 1)


async def test_the_operator_overrules_but_cannot_list_a_password(app):
    await app.import_("https://a.test/f", "https://b.test/f?k=1", "https://u:p@c.test/f")
    first, second, third = [await feeds.by_id(app.db, feed_id) for feed_id in (1, 2, 3)]
    await options.set_listed(app.db, first, False)
    await options.set_listed(app.db, second, True)
    with pytest.raises(YoufeedError, match="password"):
        await options.set_listed(app.db, third, True)
    assert await catalogue(app) == ["https://b.test/f?k=1"]


async def test_the_operator_s_title_outlasts_polls_until_it_is_taken_back(app, site):
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    await feeds.set_title(app.db, 1, "Il Quotidiano")
    site["/feed.xml"] = rss("b", title="Home page")
    await app.poll()
    assert (await app.feed())["title"] == "Il Quotidiano"
    assert await catalogue(app, "quotid") == [site.url()]
    await feeds.set_title(app.db, 1, None)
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
    await lists.store(app.db, app.services.settings, "ada", lists.read(opml, "list"))
    await app.import_("https://a.test/f")
    assert await catalogue(app, "segreto") == []
    assert (await feeds.listed_feed(app.db, 1)).title is None


@pytest.mark.parametrize("merges", [False, True], ids=["move", "merge"])
@pytest.mark.parametrize(("target", "is_listed"), [("/new", True), ("/new?member=7", False)])
async def test_a_feed_stays_listed_unless_it_gains_a_query(app, site, merges, target, is_listed):
    site["/"], site["/feed.xml"], site[target] = html(alternate("/feed.xml")), rss("a"), rss("a")
    await app.add(site.url("/"), "ada")
    if merges:
        await app.add(site.url(target), "bea")
    await redirect_for_good(app, site, "/feed.xml", target)
    assert [(feed["url"], feed["listed"]) for feed in await app.feeds()] == [
        (site.url(target), is_listed)
    ]


@pytest.mark.parametrize(("entries", "feeds_left"), [(["public"], 1), (["public", "paid"], 2)])
async def test_a_redirect_takes_no_private_entry_to_a_public_feed(app, site, entries, feeds_left):
    site["/feed.xml"], site["/members?token=7"] = rss("public"), rss(*entries)
    await app.add(site.url())
    await app.add(site.url("/members?token=7"), "ada")
    await redirect_for_good(app, site, "/members?token=7", "/feed.xml")
    assert len(await app.feeds()) == feeds_left
    assert await app.titles(feed_id=1) == ["public"]
    assert await app.titles(user="ada") == sorted(entries)


async def test_a_feed_that_was_unlisted_stays_so_through_a_merge(app):
    await app.import_("https://a.test/f", "https://b.test/f")
    await feeds.set_listed(app.db, 1, False)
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


async def test_a_site_that_has_opted_out_is_not_offered(app):
    await offer(app, ("Uno", "https://a.test/feed"), ("Due", "https://b.test/feed"))
    await actions.block(app.db, "a.test")
    assert await catalogue(app) == ["https://b.test/feed"]


def test_the_command_lists_and_names_a_feed(youfeed):
    youfeed("import", "-", "--user", "ada", stdin="https://a.test/f")
    feed = youfeed.json("set", "1", "--listed", "--title", "L’Eco")
    assert (feed["listed"], feed["title"]) == (True, "L’Eco")
    feed = youfeed.json("set", "1", "--unlisted", "--title", "")
    assert (feed["listed"], feed["title"]) == (False, None)
