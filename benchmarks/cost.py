"""CPU per poll of youfeed and of Miniflux, on the same sites and the same PostgreSQL.

python benchmarks/cost.py PATH/TO/miniflux
"""

import argparse
import asyncio
import platform
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil
import steady
from farm import ENTRIES, Farm, document
from rig import Cpu, Rig, open_rig_on, print_table

from youfeed.db.database import Database, open_database
from youfeed.settings import Settings

FIRST, ONE_NEW, SAME_BODY, NOT_MODIFIED = (
    "First poll",
    "One new entry",
    "Same body, new ETag",
    "304",
)
STEADY = "304, as services"


class Contestant:
    def __init__(self, db: Database, poll_all: Callable[[], object], reset: str) -> None:
        self.db = db
        self.poll_all = poll_all
        self.reset = reset
        self.costs: dict[str, list[Cpu]] = {}
        self.peak_megabytes = 0.0

    def median(self, name: str) -> Cpu:
        return sorted(self.costs[name], key=lambda cpu: cpu.total)[len(self.costs[name]) // 2]


def miniflux_variables(rig: Rig, farm: Farm) -> dict[str, str]:
    return {
        "DATABASE_URL": f"host={rig.folder} user=youfeed dbname=miniflux sslmode=disable",
        "DATABASE_MIN_CONNS": "20",
        "BATCH_SIZE": str(farm.sites),
        "POLLING_FREQUENCY": "1",
        "LISTEN_ADDR": str(rig.folder / "miniflux.sock"),
        "LOG_LEVEL": "error",
    }


async def prepare_miniflux(rig: Rig, db: Database, program: str, farm: Farm) -> Contestant:
    variables = miniflux_variables(rig, farm)
    rig.run([program, "-migrate"], variables)
    await db.execute(
        """
        INSERT INTO users (id, username) VALUES (1, 'reader');
        INSERT INTO integrations (user_id) VALUES (1);
        INSERT INTO categories (id, user_id, title) VALUES (1, 1, 'All');
        INSERT INTO icons (id, hash, mime_type, content) VALUES (1, 'stored', 'image/png', '');
        """
    )
    await db.execute(
        """
        INSERT INTO feeds (user_id, category_id, title, feed_url, site_url)
        SELECT 1, 1, url, url, url FROM unnest($1::text[]) AS url
        """,
        [farm.url(feed) for feed in range(farm.sites)],
    )
    await db.execute("INSERT INTO feed_icons SELECT id, 1 FROM feeds")
    reset = "UPDATE feeds SET next_check_at = now() - interval '1 hour'"
    return Contestant(db, lambda: rig.run([program, "-refresh-feeds"], variables), reset)


async def play(rig: Rig, farm: Farm, contestants: list[Contestant], name: str) -> None:
    farm.new_entries.value += name == ONE_NEW
    farm.etag_version.value += name == SAME_BODY
    counter = farm.answered_304 if name == NOT_MODIFIED else farm.answered_200
    for contestant in contestants:
        await contestant.db.execute(contestant.reset)
        for other in contestants:  # Or one's autovacuum would be counted against the other.
            await other.db.execute("VACUUM ANALYZE")
        await contestant.db.execute("CHECKPOINT")
        counter.value = 0
        with rig.metered() as cpu:
            contestant.poll_all()
        stored = await contestant.db.value("SELECT count(*) FROM entries")
        if (counter.value, stored) != (farm.sites, farm.sites * (ENTRIES + farm.new_entries.value)):
            sys.exit(f"{name} is void: {counter.value} polls left {stored} entries.")
        contestant.peak_megabytes = max(contestant.peak_megabytes, rig.peak_megabytes)
        contestant.costs.setdefault(name, []).append(cpu)
        print(f"{name}: {cpu.total / farm.sites * 1000:.1f} ms a poll", file=sys.stderr)


async def main(options: argparse.Namespace) -> None:
    farm = Farm(options.feeds)
    # Written beforehand, or whoever polls first would share the machine with their making.
    for new_entries, feed in product(range(options.repeat + 1), range(options.feeds)):
        document(feed, new_entries)
    async with open_rig_on(options.postgres) as rig:
        await rig.db.execute("CREATE DATABASE miniflux")
        theirs = Settings(database_url=f"postgresql://youfeed@/miniflux?host={rig.folder}")
        (rig.folder / "empty").mkdir()
        rig.environment |= {
            "SSL_CERT_FILE": str(rig.folder / "authority.pem"),
            "SSL_CERT_DIR": str(rig.folder / "empty"),
        }
        async with open_database(theirs, migrate=False) as db:
            await compare(rig, farm, db, options)


async def play_steady(
    rig: Rig, farm: Farm, ours: Contestant, theirs: Contestant, program: str
) -> None:
    nginx = steady.Nginx(rig, farm)
    with nginx.running():
        ours.costs[STEADY] = [await steady.of_youfeed(rig, nginx, farm.sites)]
        await theirs.db.execute(theirs.reset)
        service = psutil.Popen([program], env=rig.environment | miniflux_variables(rig, farm))
        try:
            theirs.costs[STEADY] = [await steady.of_miniflux(nginx, service)]
        finally:
            with suppress(psutil.NoSuchProcess):
                service.kill()


async def compare(rig: Rig, farm: Farm, db: Database, options: argparse.Namespace) -> None:
    program = str(options.miniflux.absolute())
    reset = "UPDATE poll_states SET due_at = now()"
    ours = Contestant(rig.db, lambda: rig.youfeed("poll"), reset)
    with farm.running(rig.folder / "authority.pem"):
        rig.youfeed("import", "-", stdin="\n".join(map(farm.url, range(farm.sites))))
        miniflux = await prepare_miniflux(rig, db, program, farm)
        for name in (FIRST, *(ONE_NEW, SAME_BODY, NOT_MODIFIED) * options.repeat):
            await play(rig, farm, [ours, miniflux], name)
    if options.steady and steady.NGINX:
        await play_steady(rig, farm, ours, miniflux, program)

    def each(seconds: float) -> str:
        return f"{seconds / farm.sites * 1000:.1f}"

    def cell(cpu: Cpu) -> str:
        return f"{each(cpu.total)} ({each(cpu.poller)} + {each(cpu.database)})"

    postgres = await db.value("SHOW server_version")
    print(f"Python {platform.python_version()}, {ssl.OPENSSL_VERSION}, PostgreSQL {postgres}")
    print_table(
        ("Round", "Miniflux, ms a poll", "youfeed, ms a poll", "Miniflux over youfeed"),
        *(
            (
                name,
                cell(a := miniflux.median(name)),
                cell(b := ours.median(name)),
                f"{a.total / b.total:.2f}",
            )
            for name in ours.costs
        ),
    )
    peaks = (miniflux.peak_megabytes, ours.peak_megabytes)
    print("Peak memory: Miniflux {:.0f} MB, youfeed {:.0f} MB".format(*peaks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("miniflux", type=Path, help="the Miniflux program")
    parser.add_argument(
        "--postgres",
        type=Path,
        default=(installed := max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)),
        required=installed is None,
        help="the bin folder of a PostgreSQL with hstore, which Miniflux needs and ours lacks",
    )
    parser.add_argument("--feeds", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=1, help="times to play the later rounds")
    parser.add_argument(
        "--steady",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="the round with both as services, which needs nginx and three minutes",
    )
    asyncio.run(main(parser.parse_args()))
