"""An operator's interventions. None of them sends a request."""

from dataclasses import dataclass

from youfeed import entries, feeds, fetch
from youfeed.db.database import Database
from youfeed.display import duration
from youfeed.errors import UsageError, YoufeedError
from youfeed.feeds import Feed, Filter, Mover, Summary
from youfeed.fetch.rules.hosts import opt_out
from youfeed.settings import Settings
from youfeed.urls import Url, parse_host, readings


@dataclass(frozen=True)
class Blocked:
    host: str
    feeds: int
    purged_entries: int


@dataclass(frozen=True)
class Unblocked:
    host: str
    feeds: int
    # Its subdomains that have an opt-out of their own.
    still_opted_out: list[str]


async def block(db: Database, host: str, *, purge: bool = False) -> Blocked:
    """Every turn is checked against the holds, so this reaches all workers at once."""
    host = parse_host(host)
    await fetch.place_hold(db, opt_out(host))
    stopped = await feeds.show_holds(db, host)
    return Blocked(host, stopped, await _purge(db, host) if purge else 0)


async def unblock(db: Database, host: str) -> Unblocked:
    host = parse_host(host)
    await fetch.lift_holds(db, host)
    released = await feeds.show_holds(db, host)
    restarted = await feeds.restart_host(db, host)
    return Unblocked(host, max(released, restarted), await fetch.opted_out_under(db, host))


async def resume(db: Database, which: Filter) -> list[Summary]:
    """Returns the chosen feeds as they are afterwards: a hold on the host outlasts this."""
    ids = [feed.id for feed in await feeds.listing(db, which)]
    await feeds.restart(db, ids)
    return await feeds.listing(db, Filter(ids=ids))


async def move(db: Database, mover: Mover, name: str, address: str) -> Summary:
    feed = await feeds.resolve(db, name)
    return await feeds.summary(db, await mover.move(feed.id, readings(address)[0]))


async def set_interval(
    db: Database, settings: Settings, feed_id: int, seconds: float | None
) -> None:
    if seconds is not None and seconds < settings.min_interval:
        raise UsageError(
            f"No feed is polled more often than every {duration(settings.min_interval)}, as "
            "webmasters were promised: give a longer interval, or lower YOUFEED_MIN_INTERVAL."
        )
    await feeds.set_interval(db, feed_id, seconds, settings.min_interval)


async def set_listed(db: Database, feed: Feed, listed: bool) -> None:
    if listed and Url.parse(feed.url).userinfo:
        raise YoufeedError(
            f"Feed {feed.id} has a password in its URL, so it cannot be listed: "
            "`youfeed move` can give it a public URL."
        )
    await feeds.set_listed(db, feed.id, listed)


async def _purge(db: Database, host: str) -> int:
    purged = await entries.purge(db, await feeds.forget_responses(db, host))
    # Again, as after a quick `unblock` a poll may have vouched for entries that are gone now.
    await feeds.forget_responses(db, host)
    return purged
