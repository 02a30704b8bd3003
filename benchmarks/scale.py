"""youfeed with 1,000,000 feeds and 10,000,000 entries stored, beside 10,000 and 100,000.

    python benchmarks/scale.py
    python benchmarks/scale.py --pages

It takes 10 to 15 minutes, most of it to fill the database, and 15 GB of disk. With --pages it
stores few entries and times only the dashboard and `youfeed status`, which takes a few minutes.
"""

import argparse
import asyncio
import time
from collections.abc import Callable
from random import Random

import aiohttp
from farm import WORDS, Farm, words
from rig import Rig, megabytes, open_rig, print_table
from scale_pages import add_trouble, page_times

from youfeed.db.connector import Connection
from youfeed.entries.search import Wording

LIVE = 1000
ENTRIES_A_FEED = 10
# The reader whose timeline is timed follows busy feeds, far fuller than the average.
FOLLOWED, ENTRIES_A_FOLLOWED_FEED = 200, 500
_TEXTS = 50_000

Figures = dict[str, str]


async def fill(rig: Rig, farm: Farm, feeds: int, entries_a_feed: int = ENTRIES_A_FEED) -> None:
    """Feeds that are not due for a day, with entries of 30 words from a language of 20,000."""
    random = Random(1)
    texts = [(words(random, 8), words(random, 22)) for _ in range(_TEXTS)]
    sites = [farm.url(site).partition("/feed/")[0] for site in range(farm.sites)]
    have = await rig.db.value("SELECT count(*) FROM feeds")
    indexes = await rig.db.fetch(
        "SELECT indexname, indexdef FROM pg_indexes WHERE indexname ~ '^entries_(?!pkey)'"
    )
    statements: list[tuple[object, ...]] = [
        *((f"DROP INDEX {name}",) for name, _ in indexes),
        (
            """
            CREATE TEMPORARY TABLE texts AS
            SELECT n - 1 AS n, title, summary, wording,
                   array_to_tsvector(string_to_array(words, ' ')) AS words
            FROM unnest($1::text[], $2::text[], $3::text[], $4::text[])
                 WITH ORDINALITY AS t (title, summary, words, wording, n)
            """,
            *zip(*texts, strict=True),
            [" ".join(Wording.of(*text).stems) for text in texts],
            [Wording.of(*text).text for text in texts],
        ),
        (
            f"""
            WITH created AS (
                INSERT INTO feeds (id, url, host, title, followers)
                SELECT n + 1, ($1::text[])[n % {farm.sites} + 1] || '/feed/' || n,
                       'giornale' || n || '.example', 'Giornale ' || n, 1
                FROM generate_series({have}, {feeds - 1}) AS n RETURNING id
            )
            INSERT INTO poll_states (feed_id, is_followed, due_at, interval_seconds, polls,
                                     revision, last_status, last_polled_at, last_success_at, etag)
            SELECT id, true, now() + interval '1 day' + random() * interval '1 hour', 3600, 1,
                   1, 200, now(), now(), '"old"'
            FROM created
            """,
            sites,
        ),
        (
            f"""
            INSERT INTO subscriptions
            SELECT CASE WHEN id <= {LIVE + FOLLOWED} THEN 'reader' ELSE 'u' || id / 20 END, id
            FROM feeds WHERE id > {have}
            """,
        ),
        (
            f"""
            INSERT INTO entries (feed_id, published_at, first_seen_at, change_id, fingerprint,
                content_key, guid_key, link_key, title_key, url, title, summary, words, wording)
            SELECT feed, now() - random() * interval '90 days', now(), 0, key, key, key, key, key,
                   'https://giornale.example/' || feed || '/' || entry, title, summary, words,
                   wording
            FROM (
                SELECT entry, feed, hashint8extended(feed * 1000::bigint + entry, 0) AS key
                FROM generate_series(1, {ENTRIES_A_FOLLOWED_FEED}) AS entry,
                LATERAL generate_series({have + 1}, CASE WHEN entry <= {entries_a_feed}
                                        THEN {feeds} ELSE {LIVE + FOLLOWED} END) AS feed
            ) AS entries JOIN texts ON n = abs(key % {_TEXTS})
            """,
        ),
        *((definition,) for _, definition in indexes),
        ("DROP TABLE texts",),
        ("VACUUM ANALYZE",),
        ("CHECKPOINT",),
    ]

    async def run_all(connection: Connection) -> None:
        await connection.execute("SET maintenance_work_mem = '2GB'; SET work_mem = '256MB'")
        for sql, *arguments in statements:
            await connection.execute(str(sql), *arguments, timeout=7200)
        await connection.execute("RESET maintenance_work_mem; RESET work_mem")

    await rig.db.run(run_all)


async def poll_costs(rig: Rig, farm: Farm) -> Figures:
    figures = {}
    for name, new_entries in (("warm-up", 1), ("one new entry", 1), ("304", 0)):
        farm.new_entries.value += new_entries
        await rig.db.execute(f"UPDATE poll_states SET due_at = now() WHERE feed_id <= {LIVE}")
        farm.answered_200.value = farm.answered_304.value = 0
        with rig.metered() as cpu:
            rig.youfeed("poll")
        assert (farm.answered_200 if new_entries else farm.answered_304).value == LIVE
        figures[f"CPU a poll, {name}"] = f"{cpu.total / LIVE * 1000:.1f} ms"
    del figures["CPU a poll, warm-up"]
    return figures


def command_times(rig: Rig, *commands: str) -> Figures:
    figures = {}
    for command in commands:
        times = []
        for _ in range(3):
            started = time.monotonic()
            rig.youfeed(*command.split())
            times.append(time.monotonic() - started)
        figures[f"`youfeed {command}`, median of 3"] = f"{sorted(times)[1]:.2f} s"
    return figures


async def api_times(rig: Rig) -> Figures:
    service = rig.start("run", "--api-only")
    headers = {"Authorization": f"Bearer {rig.youfeed('token').strip()}"}
    random, figures = Random(2), {}
    searches: dict[str, Callable[[], str]] = {
        "Timeline page": str,
        "Search, common word": lambda: random.choice(WORDS[:20]),
        "Search, two words or a rare one": lambda: words(random, 2),
    }
    async with aiohttp.ClientSession(await rig.address(), headers=headers) as client:
        for name, search in searches.items():
            times, cursor = [], ""
            for _ in range(100):
                query = {"q": (q := search()), "cursor": "" if q else cursor}
                asked = time.monotonic()
                async with client.get("/v1/users/reader/entries", params=query) as response:
                    cursor = (await response.json())["next_cursor"] or ""
                times.append(time.monotonic() - asked)
            figures[f"{name}, p95"] = f"{sorted(times)[94] * 1000:.0f} ms"
    service.terminate()
    service.wait()
    (rig.folder / "service.log").unlink()
    return figures


async def backlog(rig: Rig, farm: Farm, seconds: float) -> None:
    await rig.db.run(
        lambda connection: connection.execute(
            """
            UPDATE poll_states SET due_at = now() - random() * interval '1 hour';
            UPDATE feeds SET host = substring(url FROM '//([^:]+)')
            """,
            timeout=7200,
        )
    )
    rows = []
    for workers in (1, 2):
        service = rig.start("run", "--workers", str(workers))
        peak, started, before = 0.0, time.monotonic(), farm.answered_200.value
        while time.monotonic() < started + seconds:
            peak = max(peak, *map(megabytes, (service, *service.children())))
            await asyncio.sleep(0.2)
        shares = [sum(p.cpu_times()[:2]) / seconds for p in (service, *service.children())]
        rate = (farm.answered_200.value - before) / seconds
        rows.append(
            (workers, f"{rate:.0f}", ", ".join(f"{s:.2f}" for s in shares), f"{peak:.0f} MB")
        )
        service.terminate()
        service.wait()
    print_table(("Workers, all feeds due", "Polls a second", "Cores each", "Peak memory"), *rows)


async def main(feeds: int, seconds: float) -> None:
    farm = Farm(LIVE)
    async with open_rig() as rig:
        rig.environment["SSL_CERT_FILE"] = str(rig.folder / "authority.pem")
        with farm.running(rig.folder / "authority.pem"):
            rig.youfeed("import", "-", stdin="\n".join(map(farm.url, range(LIVE))))
            rig.youfeed("poll")
            columns = []
            for size in (10_000, feeds):
                await fill(rig, farm, size)
                entries = await rig.db.value("SELECT count(*) FROM entries")
                bytes_used = await rig.db.value("SELECT pg_database_size(current_database())")
                columns.append(
                    {
                        "Feeds": f"{size:,}",
                        "Entries": f"{entries:,}",
                        "On disk": f"{bytes_used / 1e9:.1f} GB",
                    }
                    | await poll_costs(rig, farm)
                    | command_times(
                        rig, "status", "entries", "show 5", f"entries --search {WORDS[-1]}"
                    )
                    | await api_times(rig)
                )
            print_table(*((name, *(column[name] for column in columns)) for name in columns[0]))
            await backlog(rig, farm, seconds)


async def pages(feeds: int) -> None:
    async with open_rig() as rig:
        await fill(rig, Farm(LIVE), feeds, entries_a_feed=0)
        await add_trouble(rig)
        figures = command_times(rig, "status", "feeds --search 4242") | await page_times(rig)
        print_table((f"{feeds:,} feeds", "Seconds"), *figures.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--feeds", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=45, help="of each run with all feeds due")
    parser.add_argument("--pages", action="store_true", help="time only the dashboard")
    options = parser.parse_args()
    asyncio.run(pages(options.feeds) if options.pages else main(options.feeds, options.seconds))
