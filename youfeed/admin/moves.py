"""An operator's move of a feed. It sends no request, and so warns by what is known already."""

from dataclasses import dataclass

from youfeed import feeds, fetch
from youfeed.admin.store import record
from youfeed.admin.types import WITHOUT_NOTE, Action, Operator
from youfeed.db.database import Database
from youfeed.errors import Cause
from youfeed.feeds import Mover, Summary
from youfeed.feeds.known import has_other_content
from youfeed.fetch.rules import responses
from youfeed.formats.links import feed_address
from youfeed.urls import Url, readings, shown, without_tokens


@dataclass(frozen=True)
class Moved:
    feed: Summary
    # Whether another feed had that address.
    was_merged: bool
    warning: str | None


async def move(
    db: Database, mover: Mover, name: str, address: str, by: Operator = WITHOUT_NOTE
) -> Moved:
    feed, url = await feeds.resolve(db, name), feed_address(readings(address)[0])
    warning = await warning_for(db, url)
    moved = await feeds.summary(db, await mover.move(feed.id, url))
    detail = f"From {shown(feed.url)} to {moved.url}"
    await record.add_for_feeds(db, by, Action.MOVE, {moved.id: detail})
    return Moved(moved, moved.id != feed.id, warning)


async def warning_for(db: Database, url: Url) -> str | None:
    if not (cause := await _known_failure(db, url)):
        return None
    return without_tokens(
        f"{url} gave no feed when it was last asked for ({cause}): check it, and move the feed "
        "again if the address is wrong."
    )


async def _known_failure(db: Database, url: Url) -> Cause | None:
    there = await feeds.by_url(db, url)
    if there and there.url == url.full and there.poll.last_polled_at:
        return there.poll.health.cause
    [past] = await fetch.recall_failures(db, [url])
    if past:
        return past.cause
    if (status := await fetch.last_status(db, url) or 0) >= 400:
        problem = responses.problem(url, status, {}, b"")
        return problem.cause if problem else None
    return Cause.NOT_A_FEED if await has_other_content(db, url) else None
