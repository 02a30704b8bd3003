import asyncio
from datetime import timedelta

from tests.support.sites import item, rss
from youfeed.changes.store import log as changes
from youfeed.changes.store.log import Cursor
from youfeed.db.batcher import Batcher
from youfeed.entries.store import images
from youfeed.fetch.store import request_log
from youfeed.polling.store import commits, queue


async def test_the_cursor_never_skips_a_change_that_commits_late(app, site):
    site["/feed.xml"] = rss("slow")
    await app.add(site.url())
    cursor = await changes.present(app.db)
    written, may_commit = asyncio.Event(), asyncio.Event()

    class InTransaction:
        def __init__(self, connection):
            self.by_key = connection

    async def write_and_wait(connection):
        await images.save(InTransaction(connection), 1, "https://giornale.example/late.jpg")
        written.set()
        await may_commit.wait()

    slow = asyncio.create_task(app.db.transaction(write_and_wait))
    await written.wait()
    site["/other.xml"] = rss("quick")
    await app.add(site.url("/other.xml"))
    first = await changes.read(app.db, cursor, 100)
    may_commit.set()
    await slow
    second = await changes.read(app.db, first.cursor, 100)
    assert [[e["title"] for e in page.entries] for page in (first, second)] == [["quick"], ["slow"]]


async def test_paging_from_the_oldest_gives_each_entry_once_even_after_pruning(app, site):
    site["/feed.xml"] = rss("a")
    await app.add(site.url())
    for title in ("A", "A!"):
        site["/feed.xml"] = rss(item("a", title=title), *"bcdefg")
        await app.poll()
    await changes.present(app.db)
    await changes.prune(app.db)
    assert await app.db.value("SELECT count(*) FROM changes") == 2
    titles, cursor = [], Cursor()
    while page := await changes.read(app.db, cursor, 2):
        assert len(page) <= 2
        titles, cursor = titles + [entry["title"] for entry in page.entries], page.cursor
    assert titles == [*"gfedcb", "A!"]


async def test_a_poll_commits_only_while_its_lease_is_ours(app, site):
    await app.import_(site.url())
    [frozen] = await queue.claim(app.db, 10, lease=60)
    assert await queue.claim(app.db, 10, lease=60) == []
    await app.let_pass(61)
    [successor] = await queue.claim(app.db, 10, lease=60)
    attempts = [commits.Commit(feed, app.db.now(), "unchanged") for feed in (frozen, successor)]
    assert await commits.commit_polls(app.db, attempts) == [False, True]


async def test_one_bad_item_does_not_sink_its_batch():
    async def invert(numbers):
        return [1 / number for number in numbers]

    results = await asyncio.gather(*map(Batcher(invert), (1, 0, 2)), return_exceptions=True)
    assert results[::2] == [1, 0.5] and isinstance(results[1], ZeroDivisionError)


async def test_the_request_log_is_kept_14_days(app):
    now = app.db.now()
    await app.db.execute(
        f"""
        INSERT INTO requests (at, day, host, address, method, url, purpose)
        SELECT at, {request_log.day_of("at")}, 'a.test', '', 'GET', '', 'feed'
        FROM unnest($1::timestamptz[]) AS at
        """,
        [now - timedelta(days=days) for days in (40, 16, 15, 13.9, 0)],
    )
    await request_log.expire(app.db, now)
    assert await app.db.value("SELECT count(*) FROM requests") == 2
    assert len(await request_log.read(app.db, "a.test")) == 2
