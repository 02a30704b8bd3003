"""Feeds that the first release stored in ways that have to heal."""

from tests.feeds.test_schedule import HOURLY
from tests.feeds.test_sitemaps import index, urlset
from tests.support import releases
from tests.support.sites import conditional, item, rss


def test_trackers_update_periods_and_nested_sitemaps_heal(youfeed, embedded, site, tmp_path):
    old = releases.command("0001", tmp_path, embedded.environment)
    items = [item(f"a{n}", age=300 * n) for n in range(1, 11)]
    site["*"] = rss(*items, channel=HOURLY)
    site["/ttl"] = rss(*items, channel="<ttl>60</ttl>")
    site["/sitemap.xml"] = conditional(index(site.url("/sitemap-index-1.xml")))
    site["/sitemap-index-1.xml"] = conditional(index(site.url("/sitemap-1.xml")))
    site["/sitemap-1.xml"] = urlset("mappa")
    old("add", site.url("/f?utm_source=a"), site.url("/f?utm_source=b"), site.url("/ttl"))
    old("add", "--sitemap", site.url("/"))
    assert [feed["interval_seconds"] for feed in old.json("feeds")] == [3600] * 4
    old("backup", tmp_path / "backup")

    youfeed("restore", tmp_path / "backup")
    youfeed("poll", "--all")
    intervals = {feed["url"]: feed["interval_seconds"] for feed in youfeed.json("feeds")}
    del intervals[site.url("/sitemap.xml")]
    assert intervals == {site.url("/f"): 900, site.url("/ttl"): 3600}
    titles = [entry["title"] for entry in youfeed.json("entries", "--limit", "0")]
    assert len(titles) == 21 and "Titolo mappa" in titles


def test_feeds_stored_with_tracking_parameters_become_one(youfeed, embedded, site, tmp_path):
    old = releases.command("0001", tmp_path, embedded.environment)
    for n in range(3):
        site[f"/f?utm_source={n}"] = rss("shared", item(f"own {n}"))
        old("add", site.url(f"/f?utm_source={n}"), "--user", f"user {n}")
    old("import", "-", "--user", "ada", stdin=site.url("/f"))
    old("backup", tmp_path / "backup")

    youfeed("restore", tmp_path / "backup")
    [feed] = youfeed.json("feeds")
    assert (feed["url"], feed["followers"]) == (site.url("/f"), 4)
    titles = sorted(entry["title"] for entry in youfeed.json("entries", "--user", "ada"))
    assert titles == ["own 0", "own 1", "own 2", "shared"]
    assert site.url("/f") in youfeed("show", "1").stdout
    site.seen.clear()
    youfeed("poll")
    assert site.seen == []
