"""What 100,000 alerts cost an entry, and how soon after storing it they are delivered.

    python benchmarks/alerts.py [--alerts 100000] [--feeds 500] [--entries 2000] [--seconds 20]

A user has 5 alerts and follows 20 feeds, and one in ten has mutes. Entries and queries draw their
words from one made-up language by Zipf's law, queries leaving out its hundred commonest.
"""

import argparse
import asyncio
import gc
import json
import time
from collections import defaultdict
from datetime import datetime
from itertools import accumulate
from random import Random
from statistics import median

from aiohttp import web
from rig import Rig, open_rig, print_table

from youfeed.alerts import webhooks
from youfeed.alerts.alerts import keys_of
from youfeed.alerts.webhooks import Event
from youfeed.app import App
from youfeed.db.database import Database
from youfeed.entries import search
from youfeed.settings import Settings

WORDS = 50_000
COMMONEST = 100
# About a million a day.
ENTRIES_A_SECOND = 12
QUERIES = {"{}": 500, "{} {}": 250, '"{} {}"': 100, "{} OR {}": 100, "{} -{}": 45, "AI": 5}


class Language:
    def __init__(self, random: Random) -> None:
        self._random = random
        syllables = [consonant + vowel for consonant in "bcdfglmnprstvz" for vowel in "aeiou"]
        self._words = [
            "".join(random.choices(syllables, k=random.randint(3, 5))) for _ in range(WORDS)
        ]
        weights = [1 / rank for rank in range(1, WORDS + 1)]
        self._in_text = list(accumulate(weights))
        self._in_queries = list(accumulate([0.0] * COMMONEST + weights[COMMONEST:]))

    def text(self, length: int) -> str:
        return " ".join(self._random.choices(self._words, cum_weights=self._in_text, k=length))

    def query(self) -> str:
        [shape] = self._random.choices(list(QUERIES), list(QUERIES.values()))
        return shape.format(*self._random.choices(self._words, cum_weights=self._in_queries, k=2))


class World:
    """The newspapers and the operator's app, on one server."""

    def __init__(self, feeds: int) -> None:
        self.feeds = feeds
        self.random = Random(1)
        self.language = Language(self.random)
        # From storing to arrival, of each alert.
        self.delays: list[float] = []
        self._items: defaultdict[int, list[str]] = defaultdict(list)
        self.server = web.Application()
        self.server.add_routes([web.get("/{feed:[0-9]+}", self._feed), web.post("/", self._hook)])

    def publish(self, feed: int | None = None) -> None:
        feed = self.random.randrange(self.feeds) if feed is None else feed
        self._items[feed].append(
            f"<item><link>https://paper{feed}.example/{len(self._items[feed])}</link>"
            f"<title>{self.language.text(10)}</title>"
            f"<description>{self.language.text(25)}</description></item>"
        )

    async def _feed(self, request: web.Request) -> web.Response:
        items = "".join(reversed(self._items[int(request.match_info["feed"])]))
        return web.Response(text=f"<rss><channel><title>Paper</title>{items}</channel></rss>")

    async def _hook(self, request: web.Request) -> web.Response:
        stored = json.loads(await request.read())["data"]["entry"]["first_seen_at"]
        self.delays.append(time.time() - datetime.fromisoformat(stored).timestamp())
        return web.Response(status=204)


async def add_users(db: Database, world: World, count: int) -> None:
    """In bulk, with the rows that the services would write."""
    users = [f"user{number}" for number in range(count // 5)]
    feed_ids = [row[0] for row in await db.fetch("SELECT id FROM feeds ORDER BY id")]
    follows = [(u, f) for u in users for f in world.random.sample(feed_ids, min(20, world.feeds))]
    saved = [(users[n % len(users)], world.language.query()) for n in range(count)]
    searches = [search.parse(q) for _, q in saved]
    keys = [(n, saved[n][0], *key) for n, search in enumerate(searches) for key in keys_of(search)]
    mutes = [(user, [world.language.query() for _ in range(5)]) for user in users[::10]]
    connection = await db.connector.connect_for_long_work()
    await connection.copy_records_to_table(
        "subscriptions", records=follows, columns=["user_id", "feed_id"]
    )
    for table, rows in (
        ("alerts", [(n, 0, user, q, None) for n, (user, q) in enumerate(saved)]),
        ("alert_keys", keys),
        ("mutes", mutes),
    ):
        await connection.copy_records_to_table(table, records=rows)
    await connection.execute(
        "UPDATE feeds SET followers = (SELECT count(*) FROM subscriptions WHERE feed_id = id)"
    )
    await connection.execute("VACUUM ANALYZE")
    await connection.close()


async def store(app: App) -> None:
    await app.worker(lambda _: None).poll_round(None, early=True, announce=lambda _: None)
    await app.group_new_entries()


async def measure_matching(rig: Rig, app: App, world: World, count: int) -> None:
    for _ in range(count):
        world.publish()
    await store(app)
    gc.freeze()  # The made-up world is not the service's to collect.
    wall, cpu = time.monotonic(), time.process_time() + rig.database_cpu()
    await app.matcher.catch_up()
    wall, cpu = time.monotonic() - wall, time.process_time() + rig.database_cpu() - cpu
    fired = await rig.db.value("SELECT count(*) FROM outbox")
    print_table(
        ("Entries", "Alerts fired", "Time an entry", "CPU an entry, with PostgreSQL's"),
        (f"{count:,}", f"{fired:,}", f"{wall / count * 1e3:.2f} ms", f"{cpu / count * 1e3:.2f} ms"),
    )
    await rig.db.execute("TRUNCATE outbox")


async def measure_delivery(rig: Rig, world: World, seconds: int) -> None:
    """Under `youfeed run`, which polls, groups, matches and sends in one process."""
    db, count = rig.db, seconds * ENTRIES_A_SECOND
    expected = await db.value("SELECT count(*) FROM entries") + count
    fired_before = await db.value("SELECT count(*) FROM firings")
    rig.start("run", "--workers-only")
    for _ in range(count):
        world.publish()
        await asyncio.sleep(1 / ENTRIES_A_SECOND)
    is_done = """
        SELECT (SELECT count(*) FROM entries) = $1 AND NOT EXISTS (SELECT FROM outbox)
           AND NOT EXISTS (
               SELECT FROM changes c, consumers WHERE name = 'alerts' AND kind = 'added'
                  AND (c.number < consumers.number) IS NOT TRUE
           )
    """
    async with asyncio.timeout(120):
        while not await db.value(is_done, expected):
            await asyncio.sleep(0.5)
    fired, delays = await db.value("SELECT count(*) FROM firings") - fired_before, world.delays
    print()
    print_table(
        ("Entries", "Alerts fired", "Delivered", "Median delay", "Longest delay"),
        (count, fired, len(delays), *(f"{of(delays or [0]):.1f} s" for of in (median, max))),
    )


async def main(options: argparse.Namespace) -> None:
    world = World(options.feeds)
    runner = web.AppRunner(world.server, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    address = f"http://127.0.0.1:{runner.addresses[0][1]}/"
    async with open_rig() as rig:
        quick = {"HOST_RATE": "500", "IP_RATE": "500", "IMAGE_LOOKUPS": "0"}
        quick |= {"MIN_INTERVAL": "10s", "MAX_INTERVAL": "10s"}
        rig.environment |= {f"YOUFEED_{name}": value for name, value in quick.items()}
        for feed in range(options.feeds):
            world.publish(feed)
        rig.youfeed("import", "-", stdin="\n".join(f"{address}{n}" for n in range(options.feeds)))
        app = App(Settings.from_environment(rig.environment), rig.db, Random(1))
        await store(app)
        await app.matcher.catch_up()
        await add_users(rig.db, world, options.alerts)
        await webhooks.add_webhook(rig.db, address, [Event.ALERT])
        await measure_matching(rig, app, world, options.entries)
        await app.close()
        if options.seconds:
            await measure_delivery(rig, world, options.seconds)
    await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--alerts", type=int, default=100_000)
    parser.add_argument("--feeds", type=int, default=500)
    parser.add_argument("--entries", type=int, default=2000, help="how many to time matching on")
    parser.add_argument("--seconds", type=int, default=20, help="how long to time deliveries for")
    asyncio.run(main(parser.parse_args()))
