"""Whether one worker keeps its feeds on schedule when sites are slow and some hang.

    python benchmarks/schedule.py

All feeds are due within 15 minutes, the shortest interval. Sites take 2 seconds to answer, and
one in twenty never does. Four polls in five get a 304, and the fifth stores 30 new entries.
"""

import argparse
import asyncio
import multiprocessing
import time

from aiohttp import web
from farm import Farm
from rig import megabytes, open_rig, peaks_by_third, print_table

INTERVAL = 900
_LEAD = 25


class SlowFarm(Farm):
    def __init__(self, feeds: int) -> None:
        super().__init__(1000)
        self.asked_at = multiprocessing.RawArray("d", feeds)

    def hangs(self, feed: int) -> bool:
        return feed % 20 == 0

    async def answer_feed(self, request: web.BaseRequest, feed: int) -> web.StreamResponse:
        self.asked_at[feed] = self.asked_at[feed] or time.time()
        await asyncio.sleep(3600 if self.hangs(feed) else 2)
        return await super().answer_feed(request, feed)


async def main(feeds: int, seconds: float) -> None:
    farm, step = SlowFarm(feeds), INTERVAL / feeds
    async with open_rig() as rig:
        rig.environment["SSL_CERT_FILE"] = str(rig.folder / "authority.pem")
        with farm.running(rig.folder / "authority.pem"):
            urls = [farm.url(feed) for feed in range(feeds)]
            rig.youfeed("robots", *urls[: farm.sites])
            started = time.monotonic()
            rig.youfeed("import", "-", stdin="\n".join(urls))
            import_time = time.monotonic() - started
            start = time.time() + _LEAD
            await rig.db.execute(
                """
                WITH known AS (UPDATE feeds SET source = NULL)
                UPDATE poll_states SET due_at = to_timestamp($1 + feed * $2::float8),
                    last_success_at = now(), etag = CASE WHEN feed % 5 <> 1 THEN '"0-0"' END
                FROM (SELECT id, substring(url FROM '[0-9]+$')::int AS feed FROM feeds) AS numbered
                WHERE feed_id = numbered.id
                """,
                start,
                step,
            )
            await rig.db.execute("VACUUM ANALYZE")
            worker, memory = rig.start("run", "--workers-only"), []
            database = -rig.database_cpu()
            # A little longer, so that the last polls that were due can be seen to be late.
            while (now := time.time()) < start + seconds + 10:
                memory.append(megabytes(worker))
                await asyncio.sleep(0.5)
            own, database = sum(worker.cpu_times()[:2]), database + rig.database_cpu()
    due = [feed for feed in range(min(int(seconds / step), feeds)) if not farm.hangs(feed)]
    lags = sorted((farm.asked_at[feed] or now) - (start + feed * step) for feed in due)
    print_table(
        ("Figure", "Value"),
        (f"Importing {feeds:,} URLs", f"{import_time:.1f} s"),
        ("Polls due on answering sites", f"{len(due):,} in {seconds:.0f} s"),
        ("Of them never sent", sum(not farm.asked_at[feed] for feed in due)),
        ("Lateness at the site: median", f"{lags[len(lags) // 2]:.2f} s"),
        ("99th percentile", f"{lags[int(len(lags) * 0.99)]:.2f} s"),
        ("Worst", f"{lags[-1]:.2f} s"),
        ("The worker's CPU", f"{own / (seconds + 10):.2f} cores"),
        ("The database's", f"{database / (seconds + 10):.2f} cores"),
        ("The worker's peak memory in each third of the run", peaks_by_third(memory)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--feeds", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=180, help=f"{INTERVAL} is a whole round")
    options = parser.parse_args()
    asyncio.run(main(options.feeds, options.seconds))
