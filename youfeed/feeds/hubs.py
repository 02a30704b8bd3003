"""Our subscriptions at WebSub hubs, and what to make of a hub's words and deeds."""

import re
from dataclasses import astuple, dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.display import DAY, printable
from youfeed.entries.identity import Changes
from youfeed.feeds import records
from youfeed.feeds.schedule import PUSHED, Band
from youfeed.feeds.types import Feed
from youfeed.fetch.types import Response

_LONGEST_LEASE = 30 * DAY
_RENEWED_AFTER = 0.8
# A silent hub may drop us again unseen, so its lease is renewed after so many of the slowest polls.
_SILENT_POLLS = 24
_QUOTED = 200


class Lease(NamedTuple):
    seconds: float
    renewed_after: float
    # How often in a row the hub has granted next to nothing.
    strikes: int


def lease(granted: str, requests: int, band: Band, *, is_silent: bool) -> Lease:
    """`requests` counts those since the hub last granted a lease of some use."""
    seconds = min(int(granted), _LONGEST_LEASE) if re.fullmatch(r"[0-9]{1,12}", granted) else DAY
    # A hub that grants only seconds is asked ever less often, as after failures.
    strikes = requests if seconds < band.shortest else 0
    renewal = max(seconds * _RENEWED_AFTER, min(2 ** min(strikes, 20) / 2, band.shortest))
    if is_silent:
        renewal = min(renewal, _SILENT_POLLS * band.longest)
    return Lease(seconds, renewal, strikes)


def is_same_topic(ours: str, theirs: str) -> bool:
    """Google's hub escapes what is not ASCII, and PuSHPress adds a missing last slash."""
    return _plain(ours) == _plain(theirs)


def is_trusted(feed: Feed, now: datetime) -> bool:
    return feed.pushed_until is not None and feed.pushed_until > now


def has_missed(feed: Feed, found: Changes | None, now: datetime) -> bool:
    """Whether a poll has found entries that the hub should have pushed."""
    return is_trusted(feed, now) and bool(found and found.new)


def complaint(response: Response, secrets: tuple[str, ...]) -> str:
    """What to tell the operator of a hub's answer for as long as no challenge comes."""
    said = f"The hub {response.url} answered {response.status}"
    if 200 <= response.status < 300:
        return f"{said}, but its challenge has not come: it must reach YOUFEED_PUBLIC_URL."
    if not (response.content_type or "").startswith("text/plain") or not response.body.strip():
        return str(response.problem or f"{said}, and did not take the subscription.")
    words = " ".join(response.body.decode(errors="replace").split())
    for secret in filter(None, secrets):
        words = words.replace(secret, "***")
    return printable(f"{said}: {words[:_QUOTED].rstrip('.')}.")


def _plain(topic: str) -> bytes:
    return unquote_to_bytes(topic.encode(errors="replace")).removesuffix(b"/")


_COLUMNS = "feed_id, callback, secret, hub_url, topic_url, asked, failures, problem, is_silent"
_SILENT = (
    "A poll found entries that the hub had not pushed, so the feed is polled at its own rate "
    "until a push brings one."
)


@dataclass(frozen=True)
class Subscription:
    feed_id: int
    callback: str | None = None
    secret: str | None = None
    hub_url: str | None = None
    topic_url: str | None = None
    asked: str | None = None
    failures: int = 0
    problem: str | None = None
    # A poll has found entries that no push brought, and no push has brought any since.
    is_silent: bool = False


async def claim(db: Database, most: int, lease: float) -> list[Subscription]:
    rows = await db.by_key.fetch(
        f"""
        UPDATE websub SET due_at = now() + make_interval(secs => $2)
        WHERE feed_id = ANY(ARRAY(
            SELECT feed_id FROM websub WHERE due_at <= now() ORDER BY due_at LIMIT $1
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING {_COLUMNS}
        """,
        most,
        lease,
    )
    return [Subscription(*row) for row in rows]


async def by_callback(db: Database, callback: str) -> Subscription | None:
    row = await db.row(f"SELECT {_COLUMNS} FROM websub WHERE callback = $1", callback)
    return Subscription(*row) if row else None


async def hub_problem(db: Database, feed_id: int) -> str | None:
    """Why the feed's hub has not taken our subscription, or is not relied on."""
    row = await db.row("SELECT problem, is_silent FROM websub WHERE feed_id = $1", feed_id)
    return (row["problem"] or (_SILENT if row["is_silent"] else None)) if row else None


async def save(db: Database, subscription: Subscription, due_at: datetime | None) -> None:
    """A row that the trigger has made due in the meantime stays due.

    Silence is for polls and pushes to tell, and ends here only with the subscription.
    """
    await db.execute(
        """
        UPDATE websub SET (callback, secret, hub_url, topic_url, asked, failures, problem)
                        = ($2, $3, $4, $5, $6, $7, $8),
            is_silent = is_silent AND callback IS NOT DISTINCT FROM $2,
            due_at = CASE WHEN due_at <= now() THEN due_at ELSE $9 END
        WHERE feed_id = $1
        """,
        *astuple(subscription)[:-1],
        due_at,
    )


async def note_problem(db: Database, feed_id: int, problem: str) -> bool:
    """False if the hub's challenge has come meanwhile, so that there is none."""
    noted = await db.value(
        "UPDATE websub SET problem = $2 WHERE feed_id = $1 AND asked IS NOT NULL RETURNING true",
        feed_id,
        problem,
    )
    return bool(noted)


async def note_lease(db: Database, feed_id: int, until: datetime, interval: float) -> None:
    """The hub has confirmed. Unless it has been silent, the next poll can wait for `interval`."""
    await db.transaction(partial(_trust_after, "lease_until = $2", until, feed_id, interval))


async def note_push(db: Database, feed_id: int, interval: float) -> None:
    """A silent hub has pushed an entry, so the next poll can wait for `interval` again."""
    await db.transaction(partial(_trust_after, "is_silent = $2", False, feed_id, interval))


async def note_silence(db: Database, feed_id: int) -> None:
    """The hub may have dropped us without a word, so we subscribe again."""
    await db.execute(
        "UPDATE websub SET is_silent = true, due_at = now() WHERE feed_id = $1", feed_id
    )
    await stop_trusting(db, feed_id)


async def stop_trusting(db: Database, feed_id: int) -> None:
    await db.execute("UPDATE feeds SET pushed_until = NULL WHERE id = $1", feed_id)


async def _trust_after(
    assignment: str, value: object, feed_id: int, interval: float, connection: Connection
) -> None:
    if feed_id not in (await records.lock(connection, [feed_id])).values():
        return
    waits = await connection.fetchval(
        f"""
        WITH hub AS (
            UPDATE websub SET {assignment} WHERE feed_id = $1 RETURNING lease_until, is_silent
        )
        UPDATE feeds SET pushed_until = hub.lease_until FROM hub, poll_states
        WHERE id = $1 AND feed_id = $1 AND NOT is_silent AND hub.lease_until IS NOT NULL
        RETURNING state = 'active' AND own_interval IS NULL AND polls > 0
        """,
        feed_id,
        value,
    )
    if waits:
        await records.replan(connection, feed_id, interval, PUSHED)
