"""The reader's API over HTTP, with 100,000 users, 10,000 feeds and 2,000,000 entries stored.

    python benchmarks/reader.py

It takes about 7 minutes and 4 GB of disk. `--scale 0.1` stores a tenth of each, and measures the
same readers.
"""

import argparse
import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from random import Random
from typing import Any

import aiohttp
from farm import WORDS, Farm, words
from rig import Rig, open_rig, print_table

from youfeed.db.connector import Connection
from youfeed.entries.search import Wording

USERS, FEEDS, ENTRIES_A_FEED = 100_000, 10_000, 200
FOLLOWED, MARKS, SAVED, SHARING_A_LINK = 200, 5000, 1000, 5000
# The first feeds are polled. The second is followed by every user.
LONELY, POPULAR = 1, 2
_TEXTS = 50_000

# Each reader's feeds, and how many of each feed's newest entries are above its watermark.
READERS = {
    "Nothing swept": (FOLLOWED, None),
    "Half read": (FOLLOWED, ENTRIES_A_FEED // 2),
    "Nearly all read": (FOLLOWED, MARKS // FOLLOWED + 1),
    "A shared link": (FOLLOWED, None),
    "Ten times the feeds": (10 * FOLLOWED, None),
}
# Long words, which share their stem with no other. Together they mute about one entry in ten.
_TOPICS = WORDS[200:1100:45]
MUTES = [*_TOPICS[:14], *(f'"{word}"' for word in _TOPICS[14:17])]
MUTES += [f'"{WORDS[50]} {WORDS[92]}"', f"{WORDS[41]} {WORDS[44]} -{WORDS[0]}", "AI"]

Statement = tuple[Any, ...]


def entries(feeds: int) -> list[Statement]:
    """Of 30 words each, mixed on disk as polls leave them. One in ten is in two feeds."""
    random = Random(1)
    texts = [(words(random, 8), words(random, 22)) for _ in range(_TEXTS)]
    columns = """feed_id, published_at, first_seen_at, change_id, added_in, fingerprint,
        content_key, guid_key, link_key, shares_link, title_key, url, title, summary, words,
        wording"""
    return [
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
                INSERT INTO feeds (id, url, host, title)
                SELECT n, 'https://giornale' || n || '.example/feed', 'giornale' || n || '.example',
                       'Giornale ' || n
                FROM generate_series({POPULAR + 1}, {feeds + 1}) AS n RETURNING id
            )
            INSERT INTO poll_states (feed_id, is_followed, due_at, polls)
            SELECT id, true, now() + interval '1 day', 1 FROM created
            """,
        ),
        (
            f"""
            INSERT INTO entries ({columns})
            SELECT feed, at - random() * interval '1 hour', at, change, change, key, key, key, key,
                   false, key, 'https://giornale.example/' || key, title, summary, words, wording
            FROM (
                SELECT feed, 1000 + (entry * {feeds} + feed) / 10 AS change,
                       now() - ({ENTRIES_A_FEED} - entry) * interval '10 hours' AS at,
                       hashint8extended(entry + 1000::bigint * CASE
                           WHEN hashint4(entry * {feeds} + feed / 2) % 10 = 0 THEN feed / 2 * 2
                           ELSE feed END, 0) AS key
                FROM generate_series(1, {ENTRIES_A_FEED}) AS entry,
                LATERAL generate_series({POPULAR + 1} + 0 * entry, {feeds}) AS feed
            ) AS entries JOIN texts ON n = abs(key % {_TEXTS})
            """,
        ),
        (
            f"""
            INSERT INTO entries ({columns})
            SELECT {feeds + 1}, now() - n * interval '1 second', now(), 0, 0, n, n, n, 1, true, n,
                   'https://giornale.example/', title, summary, words, wording
            FROM texts WHERE n < {SHARING_A_LINK}
            """,
        ),
        (
            """
            INSERT INTO changes (id, number, kind, ids)
            SELECT added_in, added_in, 'added', array_agg(id) FROM entries
            WHERE added_in >= 1000 GROUP BY added_in
            """,
        ),
        (
            """
            SELECT setval('changes_id_seq', max(id)), setval('change_numbers', max(id)) FROM changes
            """,
        ),
        ("UPDATE consumers SET number = (SELECT max(number) + 1 FROM changes)",),
    ]


def crowd(users: int, feeds: int) -> list[Statement]:
    """Everybody else follows ten feeds, has swept five and has marked ten entries."""
    everyone = f"generate_series(1, {users}) AS u, generate_series(1, 10) AS n"
    feed = f"CASE n WHEN 1 THEN {POPULAR} ELSE 3 + (u::bigint * 31 + n) % {feeds - 2} END"
    return [
        (f"INSERT INTO subscriptions (user_id, feed_id) SELECT 'u' || u, {feed} FROM {everyone}",),
        (f"INSERT INTO watermarks SELECT 'u' || u, {feed}, 1000 FROM {everyone} WHERE n <= 5",),
        (
            f"""
            INSERT INTO marks (user_id, article, entry_id, is_read)
            SELECT 'u' || u, link_key, id, true FROM {everyone}, entries
            WHERE id = 100 + (u::bigint * 7919 + n * 13) % {(feeds - 2) * ENTRIES_A_FEED}
            ON CONFLICT DO NOTHING
            """,
        ),
    ]


def reader(name: str, feeds: int, followed: int, above: int | None) -> list[Statement]:
    """Follows pairs of feeds in ten folders, and has read the newest entries one by one."""
    step = max(2, 2 * ((feeds - 4) // followed))
    theirs = f"entries JOIN subscriptions USING (feed_id) WHERE user_id = $1 AND feed_id <= {feeds}"
    last = feeds + 1 if name == "A shared link" else 4
    return [
        (
            f"""
            INSERT INTO subscriptions (user_id, feed_id, folders)
            SELECT $1, id, jsonb_build_array(ARRAY['Italia', 'Regione ' || n / 2 % 10])
            FROM generate_series(0, {followed - 1}) AS n, feeds
            WHERE id = CASE n WHEN 0 THEN {last} ELSE 4 + n / 2 * {step} + n % 2 END
            """,
            name,
        ),
        (
            f"""
            INSERT INTO watermarks
            SELECT $1, feed_id, (array_agg(id ORDER BY id DESC))[$2::int + 1] FROM {theirs}
            AND $2 IS NOT NULL GROUP BY feed_id
            """,
            name,
            above,
        ),
        (
            f"""
            INSERT INTO marks (user_id, article, entry_id, is_read)
            SELECT $1, link_key, id, true FROM {theirs} ORDER BY id DESC LIMIT {MARKS}
            ON CONFLICT DO NOTHING
            """,
            name,
        ),
        (
            f"""
            INSERT INTO saved SELECT $1, id, published_at FROM {theirs}
            ORDER BY fingerprint LIMIT {SAVED}
            """,
            name,
        ),
        ("INSERT INTO mutes VALUES ($1, $2)", name, MUTES),
    ]


async def fill(rig: Rig, users: int, feeds: int) -> None:
    indexes = await rig.db.fetch(
        "SELECT indexname, indexdef FROM pg_indexes WHERE indexname ~ '^entries_(?!pkey)'"
    )
    statements: list[Statement] = [
        # Without a check of foreign keys for each row.
        ("SET session_replication_role = replica",),
        ("SET maintenance_work_mem = '1GB'; SET work_mem = '256MB'",),
        *((f"DROP INDEX {name}",) for name, _ in indexes),
        *entries(feeds),
        *((definition,) for _, definition in indexes),
        ("ANALYZE",),
        *crowd(users, feeds),
        *(step for name, kind in READERS.items() for step in reader(name, feeds, *kind)),
        ("UPDATE feeds SET followers = (SELECT count(*) FROM subscriptions WHERE feed_id = id)",),
        ("VACUUM ANALYZE",),
        ("CHECKPOINT",),
    ]
    connection: Connection = await rig.db.connector.connect_for_long_work()
    try:
        for sql, *arguments in statements:
            await connection.execute(sql, *arguments)
    finally:
        await connection.close()


class Client:
    """One reader's requests. Each method makes what it needs, and returns the request to time."""

    def __init__(self, rig: Rig, http: aiohttp.ClientSession, user: str) -> None:
        self._rig, self._http, self._user = rig, http, user
        self._random = Random(2)

    async def request(self, path: str, body: object = None, **query: str) -> Any:
        method, url = "POST" if body else "GET", f"/v1/users/{self._user}/{path}"
        async with self._http.request(method, url, params=query, json=body) as response:
            assert response.status < 300, await response.text()
            return await response.json() if method == "GET" else None

    async def page(self, **query: str) -> Awaitable[object]:
        return self.request("entries", **query)

    async def counts(self, written_to: int) -> Awaitable[object]:
        """After polls have written to so many of the reader's feeds."""
        await self._rig.db.execute(
            """
            UPDATE poll_states SET revision = revision + 1 WHERE feed_id IN (
                SELECT feed_id FROM subscriptions WHERE user_id = $1 ORDER BY random() LIMIT $2
            )
            """,
            self._user,
            written_to,
        )
        return self.request("counts")

    async def search(self, query: Callable[[Random], str]) -> Awaitable[object]:
        return self.request("entries", q=query(self._random))

    async def mark(self) -> Awaitable[object]:
        page = await self.request("entries", limit="300")
        ids = [entry["id"] for entry in self._random.sample(page["entries"], 100)]
        return self.request("marks", {"entries": ids, "read": self._random.random() < 0.8})

    async def mark_all(self) -> Awaitable[object]:
        await self._rig.db.execute("DELETE FROM watermarks WHERE user_id = $1", self._user)
        as_of = (await self.request("entries", limit="1"))["as_of"]
        return self.request("marks", {"as_of": as_of, "read": True})


# With the p95 that is aimed at, in milliseconds. Those that write come last.
REQUESTS: dict[str, tuple[int, Callable[[Client], Awaitable[Awaitable[object]]]]] = {
    "A page of 50": (20, Client.page),
    "… of a folder": (20, lambda client: client.page(folder="Italia / Regione 0")),
    "… saved": (20, lambda client: client.page(saved="true")),
    "… unread": (20, lambda client: client.page(unread="true")),
    "Counts, 2 feeds changed since the last": (50, lambda client: client.counts(2)),
    "Counts, all feeds changed": (50, lambda client: client.counts(FEEDS)),
    "Search, a common word": (150, lambda client: client.search(lambda r: r.choice(WORDS[:20]))),
    "Search, two words": (150, lambda client: client.search(lambda r: words(r, 2))),
    "Search, a phrase": (150, lambda client: client.search(lambda r: f'"{words(r, 2)}"')),
    "Search, `AI`": (150, lambda client: client.search(lambda _: "AI")),
    "Marking 100": (20, Client.mark),
    "Marking all read": (50, Client.mark_all),
}


@asynccontextmanager
async def serving(rig: Rig) -> AsyncIterator[aiohttp.ClientSession]:
    service = rig.start("run", "--api-only")
    headers = {"Authorization": f"Bearer {rig.youfeed('token').strip()}"}
    async with aiohttp.ClientSession(await rig.address(), headers=headers) as http:
        yield http
    service.terminate()
    service.wait()


async def request_times(rig: Rig, repeats: int) -> None:
    rows: list[tuple[object, ...]] = [("p95", "Aim", *READERS)]
    async with serving(rig) as http:
        for name, (aim, prepare) in REQUESTS.items():
            figures = []
            for client in (Client(rig, http, user) for user in READERS):
                times = []
                for _ in range(1 + repeats):  # The first warms the caches.
                    request, started = await prepare(client), time.monotonic()
                    await request
                    times.append(time.monotonic() - started)
                figures.append(f"{sorted(times[1:])[int(0.95 * (repeats - 1))] * 1000:.0f} ms")
            rows.append((name, f"{aim} ms", *figures))
    print_table(*rows)


async def poll_costs(rig: Rig, farm: Farm, users: int) -> None:
    rows: list[tuple[object, ...]] = [
        ("A poll with a new entry", "Database CPU, with connecting", "Log written")
    ]
    for feed, followers in ((LONELY, 1), (POPULAR, users)) * 2:
        farm.new_entries.value += 1
        rig.youfeed("poll", str(LONELY + POPULAR - feed))  # So that each poll finds just one.
        start = await rig.db.value("SELECT pg_current_wal_insert_lsn()")
        with rig.metered() as cpu:
            rig.youfeed("poll", str(feed))
        written = await rig.db.value("SELECT pg_current_wal_insert_lsn() - $1::pg_lsn", start)
        rows.append(
            (f"Followers: {followers:,}", f"{cpu.database * 1000:.0f} ms", f"{written:,} bytes")
        )
    print_table(rows[0], *rows[-2:])  # The first round wrote whole pages to the log.


async def main(scale: float, repeats: int) -> None:
    farm, users, feeds = Farm(2), int(USERS * scale), int(FEEDS * scale)
    async with open_rig() as rig:
        with farm.running():
            rig.youfeed("add", farm.url(0), farm.url(1))
            await fill(rig, users, feeds)
            stored = await rig.db.value("SELECT count(*) FROM entries")
            print(f"{users:,} users, {feeds:,} feeds, {stored:,} entries\n")
            await request_times(rig, repeats)
            print()
            await poll_costs(rig, farm, users)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the users, feeds and entries")
    parser.add_argument("--repeats", type=int, default=60, help="of each request")
    options = parser.parse_args()
    asyncio.run(main(options.scale, options.repeats))
