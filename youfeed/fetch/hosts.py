"""What a host's refusals mean, and the holds that keep all requests from it."""

from collections.abc import Callable, Container
from dataclasses import astuple, dataclass, fields, replace
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from youfeed.db.connector import Connection
from youfeed.db.database import Database, under_host
from youfeed.display import DAY, FOREVER, HOUR, MINUTE, duration
from youfeed.errors import Cause, NotFound
from youfeed.fetch.types import HoldCounts
from youfeed.urls import is_address

# For a feed or a host, after the first and second refusal in a row. The third is final.
RESTS = (DAY, 3 * DAY)
FIRST_PAUSE = HOUR
LONGEST_PAUSE = DAY
LONGEST_RETRY_AFTER = 7 * DAY
SIBLINGS = 3
SIBLING_WINDOW = 10 * MINUTE
REFUSED_FEEDS = 3
IMAGE_LOOKUPS_A_DAY = 20
IMAGE_MISSES = 5
IMAGE_REST = 7 * DAY
FIRST_ROBOTS_RETRY = 15 * MINUTE
LONGEST_ROBOTS_RETRY = 6 * HOUR


class Hold(NamedTuple):
    """While it lasts, the host gets no request of any kind."""

    host: str
    cause: Cause
    until: datetime
    reason: str
    subdomains: bool = False


async def refused_feeds(db: Database, host: str) -> list[int]:
    return await db.by_key.value("SELECT refused_feeds FROM hosts WHERE name = $1", host) or []


@dataclass(frozen=True, slots=True)
class HostRecord:
    name: str
    pauses: int = 0
    paused_until: datetime | None = None
    throttled_at: datetime | None = None
    refused_feeds: tuple[int, ...] = ()
    rests: int = 0
    resting_until: datetime | None = None
    image_lookups: tuple[datetime, ...] = ()
    image_misses: int = 0
    no_images_until: datetime | None = None


Decision = tuple[HostRecord, Hold | None]


def after_throttling(
    host: HostRecord, status: int, retry_after: float | None, now: datetime
) -> Decision:
    current = host.paused_until if host.paused_until and host.paused_until > now else None
    if retry_after is not None:
        until = now + timedelta(seconds=min(max(retry_after, 1), LONGEST_RETRY_AFTER))
    elif current:
        # A request that was already on its way is part of the same warning.
        until = max(current, now + timedelta(seconds=FIRST_PAUSE))
    else:
        until = now + timedelta(seconds=min(FIRST_PAUSE * 2 ** min(host.pauses, 9), LONGEST_PAUSE))
        host = replace(host, pauses=host.pauses + 1)
    until = max(until, current or until)
    pause = duration(round((until - now).total_seconds()))
    reason = f"{host.name} answered {status}, so the whole host is paused for {pause}."
    throttled_at = now if status == 429 else host.throttled_at
    host = replace(host, paused_until=until, throttled_at=throttled_at)
    return host, Hold(host.name, Cause.PAUSED, until, reason)


def registered_domain(host: str) -> str:
    """The name just below the public suffix, or the host itself if it has none."""
    return host if is_address(host) else _public_suffixes().privatesuffix(host) or host


def is_public_suffix(host: str) -> bool:
    """Such as it or co.uk, under which unrelated owners have their sites."""
    return not is_address(host) and host != "localhost" and _public_suffixes().is_public(host)


def pausable_parent(host: str) -> str | None:
    parent = host.partition(".")[2]
    if is_address(host) or not parent or _public_suffixes().is_public(parent):
        return None
    return parent


def parent_pause(parent: str, until: datetime) -> Hold:
    reason = f"{SIBLINGS} hosts under {parent} answered 429, so the whole domain is paused."
    return Hold(parent, Cause.PAUSED, until, reason, subdomains=True)


def after_refusal(
    host: HostRecord, feed_id: int, now: datetime, counted: Container[int]
) -> Decision:
    """Every refusal is noted, but only those of the `counted` feeds make the host rest."""
    if host.resting_until and host.resting_until > now:
        return host, None
    refused = tuple(sorted({*host.refused_feeds, feed_id}))
    if sum(feed in counted for feed in refused) < REFUSED_FEEDS:
        return replace(host, refused_feeds=refused), None
    if host.rests < len(RESTS):
        until = now + timedelta(seconds=RESTS[host.rests])
        outlook = f"rests for {duration(RESTS[host.rests])}"
    else:
        until, outlook = FOREVER, "is stopped"
    reason = (
        f"{host.name} refused {REFUSED_FEEDS} feeds in a row, so the whole host {outlook}; "
        f"once its webmaster lets us in, unblock {host.name}."
    )
    host = replace(host, refused_feeds=(), rests=host.rests + 1, resting_until=until)
    return host, Hold(host.name, Cause.HOST_REFUSED, until, reason)


def after_success(host: HostRecord, now: datetime, *, of_a_feed: bool) -> Decision:
    """An answer that was on its way when a pause or rest began does not undo it."""
    if not host.paused_until or host.paused_until <= now:
        host = replace(host, pauses=0)
    if of_a_feed and (not host.resting_until or host.resting_until <= now):
        host = replace(host, refused_feeds=(), rests=0)
    return host, None


def opt_out(host: str) -> Hold:
    reason = f"{host} has opted out."
    return Hold(host, Cause.OPTED_OUT, FOREVER, reason, subdomains=True)


def with_image_lookup(host: HostRecord, now: datetime) -> HostRecord | None:
    """The record with one more look-up, or None if the host may have none now."""
    recent = tuple(at for at in host.image_lookups if now - at < timedelta(seconds=DAY))
    resting = host.no_images_until and host.no_images_until > now
    if resting or len(recent) >= IMAGE_LOOKUPS_A_DAY:
        return None
    return replace(host, image_lookups=(*recent, now))


def without_image_lookup(host: HostRecord) -> Decision:
    """For a look-up that was counted and then not sent."""
    return replace(host, image_lookups=host.image_lookups[:-1]), None


def after_image_lookup(host: HostRecord, now: datetime, *, found: bool, refused: bool) -> Decision:
    misses = 0 if found else host.image_misses + 1
    if refused or misses >= IMAGE_MISSES:
        until = now + timedelta(seconds=IMAGE_REST)
        return replace(host, image_misses=0, no_images_until=until), None
    return replace(host, image_misses=misses), None


def robots_retry(failures: int) -> float:
    return float(min(FIRST_ROBOTS_RETRY * 2 ** min(max(failures - 1, 0), 9), LONGEST_ROBOTS_RETRY))


@cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # Slow to load and seldom needed.

    return PublicSuffixList()


_COLUMNS = ", ".join(field.name for field in fields(HostRecord))
_VALUES = ", ".join(f"${number}" for number in range(1, len(fields(HostRecord)) + 1))


async def update_host(
    db: Database, host: str, decide: Callable[[HostRecord], Decision]
) -> Hold | None:
    """Apply a decision to a host's record, and place the hold that it calls for."""

    async def apply(connection: Connection) -> Hold | None:
        rows = await connection.fetch(
            f"""
            INSERT INTO hosts (name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET name = $1
            RETURNING {_COLUMNS}
            """,
            host,
        )
        values: list[Any] = [tuple(v) if isinstance(v, list) else v for v in rows[0]]
        record, hold = decide(HostRecord(*values))
        if hold:
            await _insert(connection, hold)
        await connection.execute(
            f"UPDATE hosts SET ({_COLUMNS}) = ({_VALUES}) WHERE name = $1", *astuple(record)
        )
        return hold

    return await db.by_key.transaction(apply)


async def place_hold(db: Database, hold: Hold) -> None:
    await db.run(lambda connection: _insert(connection, hold))


async def throttled_children(db: Database, parent: str) -> int:
    since = db.now() - timedelta(seconds=SIBLING_WINDOW)
    return int(
        await db.value(
            """
            SELECT count(*) FROM hosts
            WHERE throttled_at > $2 AND substr(name, strpos(name, '.') + 1) = $1
            """,
            parent,
            since,
        )
    )


async def lift_holds(db: Database, host: str) -> None:
    """End every stop and pause of a host and its subdomains, but for a subdomain's own opt-out."""

    async def delete(connection: Connection) -> None:
        covering = await connection.fetchval(
            """
            SELECT host FROM holds
            WHERE host = ANY(with_parents($1)) AND host <> $1 AND subdomains AND until > now()
            """,
            host,
        )
        if covering:
            raise NotFound(f"{host} is held as part of {covering}: unblock {covering}.")
        await connection.execute(
            f"DELETE FROM holds WHERE {under_host('host', '$1')} AND (host = $1 OR cause <> $2)",
            host,
            Cause.OPTED_OUT,
        )
        await connection.execute(
            f"""
            UPDATE hosts SET pauses = 0, paused_until = NULL, throttled_at = NULL,
                             refused_feeds = '{{}}', rests = 0, resting_until = NULL
            WHERE {under_host("name", "$1")}
            """,
            host,
        )
        # A 429 on robots.txt would otherwise keep us out for longer than its pause.
        await connection.execute(
            f"""
            UPDATE robots SET retry_at = NULL, failures = 0
            WHERE retry_at IS NOT NULL
              AND {under_host("substring(origin FROM '//([^:]+)')", "$1")}
            """,
            host,
        )

    await db.transaction(delete)


async def opted_out_under(db: Database, host: str) -> list[str]:
    rows = await db.fetch(
        f"SELECT host FROM holds WHERE {under_host('host', '$1')} AND cause = $2 ORDER BY host",
        host,
        Cause.OPTED_OUT,
    )
    return [row[0] for row in rows]


async def count_holds(db: Database) -> HoldCounts:
    rows = await db.fetch(
        """
        SELECT count(DISTINCT host) FILTER (WHERE until < $1),
               count(DISTINCT host) FILTER (WHERE until >= $1)
        FROM holds WHERE until > now()
        """,
        FOREVER,
    )
    return HoldCounts(*rows[0])


async def sweep_holds(db: Database) -> None:
    await db.execute("DELETE FROM holds WHERE until <= now()")


async def _insert(connection: Connection, hold: Hold) -> None:
    await connection.execute(
        """
        INSERT INTO holds (host, cause, until, reason, subdomains) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (host, cause, subdomains) DO UPDATE SET until = $3, reason = $4
        WHERE holds.until < $3
        """,
        *hold,
    )
