import gzip

import pytest

from tests.support.sites import conditional, html, status
from youfeed.errors import FetchError

NEWS = "http://www.google.com/schemas/sitemap-news/0.9"


def urlset(*names, base="https://giornale.example"):
    pages = "".join(
        f"<url><loc>{base}/{name}</loc><n:news><n:title>Titolo {name}</n:title>"
        "<n:publication_date>2026-03-04T10:00:00Z</n:publication_date></n:news></url>"
        for name in names
    )
    return f'<urlset xmlns:n="{NEWS}">{pages}</urlset>'


def index(*urls):
    children = "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls)
    return f"<sitemapindex>{children}</sitemapindex>"


async def test_a_news_sitemap_is_preferred_and_polled_like_a_feed(app, site):
    site["/robots.txt"] = f"Sitemap: {site.url('/all.xml')}\nSitemap: {site.url('/news.xml.gz')}"
    site["/news.xml.gz"] = conditional(gzip.compress(urlset("a", "a").encode()))
    await app.add(site.url("/"), sitemap=True)
    assert await app.poll() == ["not_modified"]
    site["/news.xml.gz"] = urlset("b", "a")
    await app.poll()
    assert await app.titles() == ["Titolo a", "Titolo b"]
    assert set(site.paths()) == {"/robots.txt", "/news.xml.gz"}


async def test_children_are_watched_even_while_their_index_stays_the_same(app, site):
    site["/sitemap.xml"] = conditional(index(site.url("/1.xml"), site.url("/2.xml")))
    site["/1.xml"], site["/2.xml"] = conditional(urlset("a")), urlset("b")
    await app.add(site.url("/"), sitemap=True)
    site["/2.xml"] = urlset("c")
    for _ in range(2):
        await app.poll()
        await app.watch_for(100 * 86400)
    assert await app.titles() == ["Titolo a", "Titolo c"]


async def test_a_poll_has_a_fixed_budget_however_large_the_index(app, site):
    site["/sitemap.xml"] = index(*(site.url(f"/{n}.xml") for n in range(500)))
    site["*"] = lambda request: urlset(request.path[1:])
    await app.add(site.url("/"), sitemap=True)
    site.seen.clear()
    await app.poll()
    assert len(site.seen) == 5 and "Titolo 499.xml" in await app.titles()


async def test_a_site_without_a_sitemap_is_not_followed(app, site):
    site["/sitemap.xml"] = status(404)
    with pytest.raises(FetchError, match="No sitemap found"):
        await app.add(site.url("/"), sitemap=True)
    assert await app.feeds() == []


async def test_a_sitemap_lists_the_pages_to_check(app, site):
    site["/sitemap.xml"], site["*"] = index(site.url("/1.xml")), html()
    site["/1.xml"] = urlset("a", "b", "c", base=site.url(""))
    assert await app.services.auditor.pages_of_sitemap(site.url("/"), 2) == [
        site.url("/a"),
        site.url("/b"),
    ]


@pytest.mark.parametrize(
    "names",
    [
        "wp-sitemap-posts-post-1 wp-sitemap-posts-page-1 wp-sitemap-taxonomies-category-1"
        " wp-sitemap-taxonomies-post_tag-1 wp-sitemap-taxonomies-news_category-1"
        " wp-sitemap-users-1",
        "post-sitemap page-sitemap attachment-sitemap news_category-sitemap author-sitemap",
        "news-sitemap post-sitemap news_tag-sitemap",
        "sitemap-pt-post-2026-03 sitemap-misc sitemap-tax-post_tag sitemap-pt-page-2019-01",
        "sitemap-1 image-sitemap-1 video-sitemap-1",
        "sitemap-page-1",
    ],
)
async def test_only_the_children_that_list_articles_are_read(app, site, names):
    site["/sitemap.xml"] = index(*(site.url(f"/{name}.xml") for name in names.split()))
    site["*"] = lambda request: urlset("", request.path[1:-4])
    await app.add(site.url("/"), sitemap=True)
    assert await app.titles() == [f"Titolo {names.split()[0]}"]


async def test_an_index_inside_an_index_is_followed(app, site):
    nested = "/sitemap-index-1.xml", "/image-sitemap-index-1.xml"
    site["/sitemap.xml"] = conditional(index(*map(site.url, nested)))
    site[nested[0]] = conditional(index(*(site.url(f"/sitemap-{n}.xml") for n in range(9))))
    site["*"] = lambda request: urlset(request.path[9])
    await app.add(site.url("/"), sitemap=True)
    site["/sitemap-8.xml"] = urlset("8", "new")
    await app.poll()
    site[nested[0]] = index(*map(site.url, ["/sitemap-8.xml", "/sitemap-9.xml", nested[0]]))
    await app.poll()
    assert await app.titles() == [f"Titolo {name}" for name in (*"56789", "new")]
    assert (await app.feed())["reason"] is None


async def test_an_index_without_articles_is_refused_with_the_reason(app, site):
    site["/sitemap.xml"] = index(site.url("/wp-sitemap-users-1.xml"), site.url("/page-sitemap.xml"))
    with pytest.raises(FetchError, match="no sitemap of articles"):
        await app.add(site.url("/"), sitemap=True)


async def test_a_sitemap_without_entries_says_why_until_it_has_one(app, site):
    site["/sitemap.xml"], site["/news.xml"] = index(site.url("/news.xml")), urlset()
    await app.add(site.url("/"), sitemap=True)
    await app.poll()
    assert "listed no article" in (await app.feed())["reason"]
    site["/news.xml"] = urlset("a")
    await app.poll()
    assert (await app.feed())["reason"] is None
