"""Discovery on sites with many feeds, and one site under several spellings."""

import pytest

from tests.support.sites import alternate, html, rss, status
from youfeed.feeds.candidates import MAX_CANDIDATES, MAX_REQUESTS

NATIONAL, REGIONAL = rss("a", title="Giornale"), rss("b", title="Giornale Lombardia")
ANNOUNCED = alternate("/feed.xml")
TO_INDEX = '<a href="/servizi/rss.html">RSS</a>'


def anchors(number):
    return "".join(f'<a href="/rss/s{n}.xml">Sezione {n}</a>' for n in range(number))


@pytest.mark.parametrize("head", ["", ANNOUNCED])
@pytest.mark.parametrize("on_an_index", [False, True])
async def test_every_feed_of_a_page_is_listed_within_20_requests(app, site, head, on_an_index):
    site["/"] = html(head, TO_INDEX if on_an_index else anchors(41))
    site["/servizi/rss.html"], site["*"] = html(body=anchors(41)), NATIONAL
    found, _ = await app.services.discovery.discover(site.url("/"))
    paths = ["/feed.xml"] * bool(head) + [f"/rss/s{n}.xml" for n in range(41)]
    assert [feed.url for feed in found] == list(map(site.url, paths))
    assert [feed.checked for feed in found] == [path in site.paths() for path in paths]
    assert (found[-1].checked, found[-1].title) == (False, "Sezione 40")
    assert (await app.services.discovery.discover(site.url("/"))).feeds == found
    assert len(site.seen) == MAX_REQUESTS


async def test_adding_names_the_other_feeds_without_asking_for_them(app, site):
    site["/"], site["*"] = html(ANNOUNCED, anchors(500)), NATIONAL
    followed = await app.services.following.follow("ada", site.url("/"))
    assert len(followed.others) == MAX_CANDIDATES - 1
    assert site.paths() == ["/robots.txt", "/", "/feed.xml"]


async def test_a_refusal_ends_the_checking_and_a_broken_link_is_left_out(app, site):
    site["/"], site["/feed.xml"] = html(ANNOUNCED, anchors(4)), NATIONAL
    site["/rss/s1.xml"] = status(403)
    found, _ = await app.services.discovery.discover(site.url("/"))
    assert [(feed.title, feed.checked) for feed in found] == [
        ("Giornale", True),
        ("Sezione 2", False),
        ("Sezione 3", False),
    ]
    assert site.paths()[-1] == "/rss/s1.xml"


async def test_an_imported_site_still_lists_all_its_feeds_once_it_has_moved(app, site):
    site["/"], site["*"] = html(ANNOUNCED, anchors(3)), NATIONAL
    await app.import_(site.url("/"))
    await app.poll()
    await app.let_pass(7200)
    assert len((await app.services.discovery.discover(site.url("/"))).feeds) == 4
    assert site.paths() == ["/robots.txt", "/", "/feed.xml"]
    site["/"] = html(ANNOUNCED, anchors(5))
    assert len((await app.services.discovery.discover(site.url("/"), fresh=True)).feeds) == 6
    assert len(site.requests()) == 1


def link(path, label="RSS"):
    return f'{anchors(30)}<a href="{path}">{label}</a>'


REGIONS = {
    "an anchor": (
        "/rss/lombardia.xml",
        {"/lombardia/": html(ANNOUNCED, link("/rss/lombardia.xml"))},
    ),
    "its label": (
        "/rss/12.xml",
        {"/lombardia/": html(ANNOUNCED, link("/rss/12.xml", "Lombardia"))},
    ),
    "the index": (
        "/lombardia-rss.xml",
        {
            "/lombardia/": html(ANNOUNCED, TO_INDEX),
            "/servizi/rss.html": html(body=link("/lombardia-rss.xml")),
        },
    ),
    "the home page": (
        "/rss/lombardia.xml",
        {"/lombardia/": html(), "/": html(ANNOUNCED, link("/rss/lombardia.xml"))},
    ),
    "the home page's index": (
        "/rss/lombardia.xml",
        {
            "/lombardia/": html(ANNOUNCED),
            "/": html(ANNOUNCED, TO_INDEX),
            "/servizi/rss.html": html(body=link("/rss/lombardia.xml")),
        },
    ),
    "a usual path": ("/lombardia/feed/", {"/lombardia/": html(ANNOUNCED)}),
    "a usual path, and no link at all": ("/lombardia/rss.xml", {"/lombardia/": html()}),
}


@pytest.mark.parametrize(("own", "pages"), REGIONS.values(), ids=REGIONS)
async def test_a_regional_page_gets_its_regional_feed(app, site, own, pages):
    site.routes = pages | {"/feed.xml": NATIONAL, own: REGIONAL}
    await app.add(site.url("/lombardia/"))
    assert (await app.feed())["url"] == site.url(own)
    assert len(set(site.paths())) == len(site.seen) <= MAX_REQUESTS


async def test_regions_share_one_look_at_the_home_page_which_still_works(app, site):
    regions = ("lazio", "umbria", "molise")
    site["/"], site["/feed.xml"] = html(ANNOUNCED, TO_INDEX), NATIONAL
    site["/servizi/rss.html"] = html(body="".join(f'<a href="/{r}.xml">RSS</a>' for r in regions))
    for region in regions:
        site[f"/{region}/"], site[f"/{region}.xml"] = html(ANNOUNCED), rss(region, title=region)
        assert (await app.feed(await app.add(site.url(f"/{region}/"))))["title"] == region
    assert (len(site.requests("/")), len(site.requests("/servizi/rss.html"))) == (1, 1)
    assert (await app.feed(await app.add(site.url("/"))))["title"] == "Giornale"


@pytest.mark.parametrize("imports", [False, True])
async def test_a_site_with_and_without_www_is_one_feed(app, site, imports):
    site["/"], site["/feed.xml"] = html(ANNOUNCED), NATIONAL
    await app.add(site.url("/", "giornale.test"), "ada")
    if imports:
        await app.import_(site.url("/", "www.giornale.test"), user="bea")
        await app.poll(2)
    else:
        await app.add(site.url("/", "www.giornale.test"), "bea")
    await app.add(site.url(host="www.giornale.test"), "cleo")
    assert [feed["followers"] for feed in await app.feeds()] == [3]


@pytest.mark.parametrize(
    ("hosts", "second"),
    [
        (("giornale.test", "www.giornale.test"), rss("other", title="Giornale")),
        (("giornale.test", "copia.test"), NATIONAL),
        (("www.github.io", "github.io"), NATIONAL),
    ],
)
async def test_other_articles_or_another_owner_make_another_feed(app, site, hosts, second):
    site[f"{hosts[0]}/feed.xml"], site[f"{hosts[1]}/feed.xml"] = NATIONAL, second
    assert [await app.add(site.url(host=host), "ada") for host in hosts] == [1, 2]


@pytest.mark.parametrize("typed", ["giornale.test:{}", "http://www.giornale.test:{}/"])
async def test_a_reader_follows_the_sitemap_by_which_a_site_is_listed(app, site, typed):
    page = "<url><loc>https://giornale.test/2026/ponte-riaperto</loc></url>"
    site["/"], site["/sitemap.xml"] = html(), f"<urlset>{page}</urlset>"
    await app.import_(site.url("/", "giornale.test"), user=None)
    listed = await app.add(site.url("/", "giornale.test"), sitemap=True)
    site.seen.clear()
    followed = await app.services.following.follow("ada", typed.format(site.port))
    assert (followed.feed.id, followed.is_new, site.seen) == (listed, True, [])
    assert [feed["id"] for feed in await app.feeds(listed=True)] == [listed]


async def test_a_regional_feed_may_have_the_national_ones_title(app, site):
    site["/lazio/"], site["/feed.xml"], site["/lazio/feed/"] = html(ANNOUNCED), NATIONAL, rss("b")
    await app.add(site.url("/lazio/"))
    assert await app.titles() == ["b"]


@pytest.mark.parametrize("elsewhere", [status(404), NATIONAL])
async def test_guesses_for_sections_are_limited_and_leave_the_main_feed_in_reach(
    app, site, elsewhere
):
    regions = ["/lazio/", "/umbria/", "/molise/", "/marche/", "/"]
    site.routes = dict.fromkeys(regions, html()) | {"/feed/": NATIONAL, "*": elsewhere}
    assert {await app.add(site.url(region), "ada") for region in regions} == {1}
    assert len(set(site.paths()) - {*regions, "/robots.txt", "/feed/"}) == 8


async def test_links_stay_listed_after_a_429_whatever_their_address(app, site):
    site["/"] = html(ANNOUNCED, "".join(f'<a href="/s{n}/rss">S{n}</a>' for n in range(30)))
    site["/feed.xml"], site["*"] = NATIONAL, status(429)
    found, _ = await app.services.discovery.discover(site.url("/"))
    assert [feed.checked for feed in found] == [True] + [False] * 30
    assert len(site.seen) == 4
