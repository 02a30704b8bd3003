import gc
import gzip
import tracemalloc

import pytest

from tests.support.sites import Reply, rss


@pytest.mark.parametrize(("max_body", "cause"), [("4MiB", "too_large"), ("8MiB", "not_a_feed")])
async def test_a_failed_poll_lets_go_of_its_body_without_the_garbage_collector(
    make_app, site, max_body, cause
):
    app = await make_app(max_body=max_body)
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    site["/feed.xml"] = Reply(gzip.compress(b"x" * 5 * 2**20), headers={"Content-Encoding": "gzip"})
    gc.disable()
    tracemalloc.start()
    try:
        assert await app.poll() == [cause]
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak > 4 * 2**20 > 2 * kept
