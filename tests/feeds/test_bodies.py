import gc
import gzip
import tracemalloc
from contextlib import contextmanager

import pytest

from tests.support.sites import Reply, rss

LARGE = Reply(gzip.compress(b"x" * 5 * 2**20), headers={"Content-Encoding": "gzip"})


@contextmanager
def letting_go():
    gc.disable()
    tracemalloc.start()
    try:
        yield
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak > 4 * 2**20 > 2 * kept


@pytest.mark.parametrize(("max_body", "cause"), [("4MiB", "too_large"), ("8MiB", "not_a_feed")])
async def test_a_failed_poll_lets_go_of_its_body_without_the_garbage_collector(
    make_app, site, max_body, cause
):
    app = await make_app(max_body=max_body)
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    site["/feed.xml"] = LARGE
    with letting_go():
        assert await app.poll() == [cause]


async def test_so_does_a_discovery_that_passes_one_by(make_app, site):
    app = await make_app(max_body="4MiB")
    link = '<link rel="alternate" type="application/rss+xml" href="/{}.xml">'
    site["/"] = f"<html><head>{link.format('a')}{link.format('b')}</head></html>"
    site["/a.xml"], site["/b.xml"] = LARGE, rss("a")
    with letting_go():
        assert len((await app.services.discovery.discover(site.url("/"))).feeds) == 1
