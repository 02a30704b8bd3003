"""An operator's interventions. None of them sends a request."""

from typing import Any

from youfeed.db.database import Database
from youfeed.display import duration
from youfeed.entries.store import deleting as entries
from youfeed.errors import UsageError
from youfeed.feeds.store import moves
from youfeed.feeds.store import records as feeds
from youfeed.fetch.rules.hosts import opt_out
from youfeed.fetch.store import hosts
from youfeed.settings import Settings
from youfeed.urls import parse_host, readings


async def block(db: Database, host: str, *, purge: bool = False) -> dict[str, Any]:
    """Every turn is checked against the holds, so this reaches all workers at once."""
    host = parse_host(host)
    await hosts.place(db, opt_out(host))
    stopped = await hosts.show_on_feeds(db, host, spread=0)
    purged = await entries.purge_host(db, host) if purge else 0
    return {"host": host, "feeds": stopped, "purged_entries": purged}


async def unblock(db: Database, host: str) -> dict[str, Any]:
    host = parse_host(host)
    await hosts.lift(db, host)
    released = await hosts.show_on_feeds(db, host, spread=0)
    return {"host": host, "feeds": max(released, await feeds.restart_host(db, host))}


async def resume(db: Database, which: feeds.Filter) -> list[dict[str, Any]]:
    """Returns the chosen feeds as they are afterwards: a hold on the host outlasts this."""
    chosen = feeds.Filter(ids=[feed["id"] for feed in await feeds.listing(db, which)])
    await feeds.restart(db, chosen)
    return await feeds.listing(db, chosen)


async def move(db: Database, name: str, address: str) -> dict[str, Any]:
    feed = await feeds.resolve(db, name)
    return await feeds.describe(
        db, await moves.move(db, feed.id, readings(address)[0], restart=True)
    )


async def set_interval(
    db: Database, settings: Settings, feed_id: int, seconds: float | None
) -> None:
    if seconds is not None and seconds < settings.min_interval:
        raise UsageError(
            f"No feed is polled more often than every {duration(settings.min_interval)}, as "
            "webmasters were promised: give a longer interval, or lower YOUFEED_MIN_INTERVAL."
        )
    await feeds.set_interval(db, feed_id, seconds, settings.min_interval)
