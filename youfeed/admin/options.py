"""`set`: an operator's own interval, User-Agent, title and listing for some feeds."""

from collections.abc import Sequence
from dataclasses import dataclass

from youfeed import feeds
from youfeed.admin.store import record
from youfeed.admin.types import Action, Operator
from youfeed.db.database import Database
from youfeed.display import as_dict, duration, printable
from youfeed.errors import UsageError, YoufeedError
from youfeed.feeds import Feed
from youfeed.settings import Settings
from youfeed.units import parse_duration
from youfeed.urls import Url

MAX_TITLE = 200


@dataclass(frozen=True)
class Options:
    """As they were typed. None leaves one as it is."""

    # A duration, or "auto".
    interval: str | None = None
    # Or "default".
    user_agent: str | None = None
    # Empty for the feed's own.
    title: str | None = None
    listed: bool | None = None


async def apply(
    db: Database, settings: Settings, chosen: Sequence[Feed], options: Options, by: Operator
) -> None:
    """All of them to all the feeds, or nothing if one is refused."""
    seconds = _seconds(options.interval, settings) if options.interval else None
    agent = options.user_agent if options.user_agent != "default" else None
    agent = settings.checked_user_agent(agent) if agent else None
    if (title := options.title) and (len(title) > MAX_TITLE or printable(title) != title):
        raise UsageError(f"A title takes at most {MAX_TITLE} printable characters.")
    for feed in chosen:
        if options.listed and Url.parse(feed.url).userinfo:
            raise YoufeedError(
                f"Feed {feed.id} has a password in its URL, so it cannot be listed: "
                "move it to a public URL."
            ).with_hint("`youfeed move` does that.")
    given = [f"{name}: {value!r}" for name, value in as_dict(options).items() if value is not None]
    for feed in chosen:
        if options.listed is not None:
            await feeds.set_listed(db, feed.id, options.listed)
        if options.interval is not None:
            await feeds.set_interval(db, feed.id, seconds, settings.min_interval)
        if title is not None:
            await feeds.set_title(db, feed.id, title.strip() or None)
        if options.user_agent is not None:
            await feeds.set_user_agent(db, feed.id, agent)
        await record.add_for_feeds(db, by, Action.SET, {feed.id: ", ".join(given)})


def _seconds(interval: str, settings: Settings) -> float | None:
    if interval == "auto":
        return None
    try:
        seconds = parse_duration(interval)
    except ValueError as error:
        raise UsageError(f"The interval {printable(interval)} is not valid: {error}.") from None
    if seconds < settings.min_interval:
        raise UsageError(
            f"No feed is polled more often than every {duration(settings.min_interval)}, as "
            "webmasters were promised: give a longer interval, or lower YOUFEED_MIN_INTERVAL."
        )
    return seconds
