"""What the request log costs: bytes a request, and the time that a day takes to expire."""

import argparse
import asyncio
import time
from datetime import datetime, timedelta

from rig import open_rig

from youfeed.db.database import Database
from youfeed.fetch import request_log

# The requests that are out at once for 100,000 feeds. Larger batches leave more dead rows behind.
BATCH = 20
HOSTS = 50_000
FEEDS = 100_000
DAYS_STORED = request_log.LOG_KEPT.days + 1
POLLS_A_DAY = (24, 38, 96)


async def write(db: Database, start: datetime, requests: int, seconds: float) -> None:
    """As the gate does: a row with each turn, completed when the answer is in."""
    for first in range(0, requests, BATCH):
        numbers = range(first, min(first + BATCH, requests))
        hosts = [f"www.giornale-{n * 7919 % HOSTS:05}.it" for n in numbers]
        times = [start + timedelta(seconds=seconds * n / requests) for n in numbers]
        await db.execute(
            f"""
            INSERT INTO requests (at, day, host, address, method, url, purpose)
            SELECT at, {request_log.day_of("at")}, host, '203.0.113.100', 'GET',
                   'https://' || host || '/category/cronaca/feed/', 'feed'
            FROM unnest($1::timestamptz[], $2::text[]) AS given (at, host)
            """,
            times,
            hosts,
        )
        done = [
            request_log.Completion(host, at, 304, 0, 0.1, None)
            for host, at in zip(hosts, times, strict=True)
        ]
        await request_log.complete(db, done)


async def stored(db: Database) -> int:
    sql = "SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('requests')"
    return int(await db.value(sql))


async def main(requests: int) -> None:
    async with open_rig() as rig:
        db = rig.db
        today = db.now().replace(hour=0, minute=0, second=0, microsecond=0)
        empty = await stored(db)
        for days, case in ((15, "on time"), (16, "late, sharing its place with new rows")):
            await write(db, today - timedelta(days=days), requests, 86400)
            await db.execute("VACUUM requests")  # As autovacuum will have, after two weeks.
            each = (await stored(db) - empty) / requests
            if days == 16:
                await write(db, today, 1000, 1)
            started = time.perf_counter()
            await request_log.expire_log(db, db.now())
            took = (time.perf_counter() - started) * 1000
            print(f"A day of {requests:,} requests expires in {took:.0f} ms {case}.")
        print(f"A request takes {each:.0f} bytes, indexes included.")
        for polls in POLLS_A_DAY:
            disk = each * (FEEDS * polls + HOSTS) * DAYS_STORED / 1e9
            print(f"{FEEDS:,} feeds on {HOSTS:,} hosts, {polls} polls a day each: {disk:.0f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=300_000, help="in a day")
    asyncio.run(main(parser.parse_args().requests))
