"""How many new entries an unlisted feed may store, in any 24 hours."""

from datetime import datetime

from youfeed.display import DAY, HOUR
from youfeed.feeds.types import Feed

ENTRIES_A_DAY = 5000
OVER_LIMIT = (
    f"Its newest entries come first and the rest wait, as an unlisted feed stores at most "
    f"{ENTRIES_A_DAY:,} new entries in 24 hours."
)

# Pairs of an age in seconds and a number of entries, newest first.
Intake = tuple[tuple[int, int], ...]


def room(feed: Feed, now: datetime) -> int | None:
    """None if it has no limit."""
    if feed.is_operators:
        return None
    return max(ENTRIES_A_DAY - sum(entries for _, entries in _recent(feed, now)), 0)


def after(feed: Feed, new: int, now: datetime) -> Intake:
    """Those of one hour by the clock are counted together, as of the last of them."""
    if feed.is_operators or not new:
        return feed.poll.intake if not new else ()
    recent = _recent(feed, now)
    if recent and recent[0][0] <= now.timestamp() % HOUR:
        return (0, new + recent[0][1]), *recent[1:]
    return (0, new), *recent


def _recent(feed: Feed, now: datetime) -> Intake:
    passed = max(int((now - (feed.poll.last_entry_at or now)).total_seconds()), 0)
    return tuple((age + passed, entries) for age, entries in feed.poll.intake if age + passed < DAY)
