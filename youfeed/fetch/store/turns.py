"""What the gate asks before a request: the site's standing, and then the turn itself."""

from datetime import datetime
from typing import NamedTuple

from youfeed.db.database import Database, Row
from youfeed.errors import Cause
from youfeed.fetch.rules.hosts import Hold
from youfeed.fetch.store.request_log import day_of
from youfeed.fetch.store.robots import RobotsCopy

_HOLD = """
    LEFT JOIN LATERAL (
        SELECT ROW(host, cause, until, reason, subdomains) AS hold FROM holds
        WHERE holds.host = ANY(with_parents(asked.host)) AND until > clock_timestamp()
          AND (subdomains OR holds.host = asked.host)
        ORDER BY until DESC, cause DESC LIMIT 1
    ) AS holds ON true
"""


class Standing(NamedTuple):
    hold: Hold | None
    robots: RobotsCopy
    # Seconds since the host's last turn.
    idle: float


class Ask(NamedTuple):
    host: str
    address: str
    host_spacing: float
    address_spacing: float
    method: str
    url: str
    purpose: str
    for_url: str | None = None


class Answer(NamedTuple):
    granted_at: datetime | None
    hold: Hold | None
    host_wait: float
    address_wait: float
    # Whether a success would have something to reset.
    has_record: bool


async def standings(db: Database, token: str, sites: list[tuple[str, str]]) -> list[Standing]:
    """`sites` are pairs of host and origin."""
    rows = await db.by_key.fetch(
        f"""
        SELECT hold, extract(epoch FROM clock_timestamp() - last_at)::float8 AS idle,
               rules, fetched_at, failures, problem, retry_at
        FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS asked (host, origin, position)
        -- As plain joins these would be planned as scans while the tables are small.
        LEFT JOIN LATERAL (
            SELECT * FROM robots WHERE origin = asked.origin AND token = $3 LIMIT 1
        ) AS robots ON true
        LEFT JOIN LATERAL (SELECT last_at FROM slots WHERE slot = asked.host LIMIT 1) AS t ON true
        {_HOLD}
        ORDER BY position
        """,
        *zip(*sites, strict=True),
        token,
    )
    return [
        Standing(_hold(row), RobotsCopy(*row[2:]), float("inf") if row[1] is None else row[1])
        for row in rows
    ]


async def take(db: Database, asks: list[Ask], extra_slack: float) -> list[Answer]:
    """Grant the turns that are due now, and log their requests, in one atomic step.

    No turn is promised for later, so none can outlive a pause. No two asks may share a slot.
    `extra_slack` lets the requests leave that much later, and delays the next turns to match.
    """
    await db.require_room()
    rows = await db.by_key.fetch(
        f"""
        WITH asked AS MATERIALIZED (
            SELECT * FROM unnest(
                $1::text[], $2::text[], $3::float8[], $4::float8[],
                $5::text[], $6::text[], $7::text[], $8::text[]
            ) WITH ORDINALITY
            AS a (
                host, address, host_spacing, address_spacing, method, url, purpose, for_url,
                position
            )
        ), locked AS MATERIALIZED (
            SELECT coalesce(jsonb_object_agg(slot, last_at), '{{}}') AS last_turns,
                   clock_timestamp() AS at
            FROM (
                SELECT slot, last_at FROM slots
                WHERE slot = ANY($1 || ARRAY(SELECT '@' || address FROM asked))
                ORDER BY slot FOR UPDATE
            ) AS rows
        ), judged AS MATERIALIZED (
            SELECT asked.*, at, hold,
                coalesce(host_spacing - extract(
                    epoch FROM at - (last_turns ->> asked.host)::timestamptz), 0) AS host_wait,
                coalesce(address_spacing - extract(
                    epoch FROM at - (last_turns ->> ('@' || address))::timestamptz
                ), 0) AS address_wait
            FROM locked CROSS JOIN asked {_HOLD}
        ), taken AS (
            INSERT INTO slots
            SELECT slot, at + make_interval(secs => $9)
            FROM judged, unnest(ARRAY[host, '@' || address]) AS slot
            WHERE hold IS NULL AND host_wait <= 0 AND address_wait <= 0
            ORDER BY slot
            -- A slot that we could not lock is new, and another process has just opened it.
            ON CONFLICT (slot) DO UPDATE SET last_at = excluded.last_at
            WHERE (SELECT last_turns FROM locked) ? slots.slot
            RETURNING slot
        ), granted AS MATERIALIZED (
            SELECT judged.*, ARRAY[host, '@' || address] <@ ARRAY(SELECT slot FROM taken) AS won
            FROM judged
        ), logged AS (
            INSERT INTO requests (at, day, host, address, method, url, purpose, for_url)
            SELECT at, {day_of("at")}, host, address, method, url, purpose, for_url
            FROM granted WHERE won
        )
        SELECT CASE WHEN won THEN at END AS granted_at, hold, host_wait, address_wait,
               coalesce(pauses + rests + cardinality(refused_feeds) > 0, false) AS has_record
        FROM granted
        LEFT JOIN LATERAL (SELECT * FROM hosts WHERE name = granted.host LIMIT 1) AS hosts ON true
        ORDER BY position
        """,
        *zip(*asks, strict=True),
        extra_slack,
    )
    return [Answer(row[0], _hold(row), *row[2:]) for row in rows]


async def give_back(db: Database, turns: list[tuple[str, datetime, float, float]]) -> list[None]:
    """Undo turns that went unused: each is a host, its time, its extra slack and its spacing."""
    await db.by_key.execute(
        f"""
        WITH unused AS (
            SELECT * FROM unnest($1::text[], $2::timestamptz[], $3::float8[], $4::float8[])
            AS u (host, at, slack, spacing)
        ), unlogged AS (
            DELETE FROM requests AS r USING unused AS u
            WHERE day = {day_of("u.at")} AND r.at = u.at
              AND reverse('.' || r.host) = reverse('.' || u.host)
        )
        UPDATE slots SET last_at = at - make_interval(secs => spacing) FROM unused
        WHERE slot = host AND last_at = at + make_interval(secs => slack)
        """,
        *zip(*turns, strict=True),
    )
    return [None] * len(turns)


async def rewind_slots(db: Database) -> None:
    """Turns that seem to lie in the future, beyond any slack, count from now."""
    await db.execute("UPDATE slots SET last_at = now() WHERE last_at > now() + interval '10s'")


async def sweep_slots(db: Database) -> None:
    await db.execute(
        """
        DELETE FROM slots WHERE slot IN (
            SELECT slot FROM slots WHERE last_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED
        )
        """
    )


def _hold(row: Row) -> Hold | None:
    if not row["hold"]:
        return None
    host, cause, *rest = row["hold"]
    return Hold(host, Cause(cause), *rest)
