"""Finding the alerts that a new entry may match, and remembering what each has fired for."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from youfeed import entries, stories
from youfeed.alerts.rules.keys import ANY_STEM
from youfeed.alerts.types import Candidate, Event
from youfeed.db.database import Connection, Database
from youfeed.entries import Entry
from youfeed.users.rules import names

# Far longer than a story takes new entries.
_REMEMBERED_FOR = "30 days"
# Up to this many, it costs less to hash a feed's followers than to look up each alert's user.
_FEW_FOLLOWERS = 3000

# OFFSET 0 keeps each step a subquery of its own, and so fixes the order of the look-ups.
_CANDIDATES = f"""
    SELECT e.id, a.id, a.user_id, a.q, a.folder, CASE WHEN a.folder IS NOT NULL THEN folders END
    FROM (
        SELECT e.*, array_append({entries.STEMS}, '{ANY_STEM}') AS stems,
               (SELECT followers FROM feeds WHERE id = e.feed_id) AS followers
        FROM entries e WHERE id = ANY($1) OFFSET 0
    ) AS e, LATERAL (
        SELECT DISTINCT alert_id, user_id FROM alert_keys
        WHERE stem = ANY(stems) AND CASE
            WHEN other_stem <> '{ANY_STEM}' AND other_stem <> ALL(stems) THEN false
            WHEN followers > {_FEW_FOLLOWERS} THEN true
            ELSE user_id IN (SELECT user_id FROM subscriptions WHERE feed_id = e.feed_id)
        END
    ) AS listed, LATERAL (
        SELECT folders FROM subscriptions
        WHERE user_id = listed.user_id AND feed_id = e.feed_id AND followed_at <= e.first_seen_at
          AND {entries.is_visible("e", "listed.user_id")}
        OFFSET 0
    ) AS followed, LATERAL (
        SELECT * FROM alerts WHERE id = alert_id AND made_in < e.added_in OFFSET 0
    ) AS a
    LIMIT $2
"""
# Of a batch's entries in one story the first fires, and the primary key does that for an article.
_FIRE = f"""
    WITH matched AS MATERIALIZED (
        SELECT place, alert_id, entry_id, story_id,
               article_of(e.id, link_key, shares_link) AS article
        FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS given (alert_id, entry_id, place)
        JOIN entries e ON e.id = entry_id JOIN alerts a ON a.id = alert_id FOR KEY SHARE OF e, a
    )
    INSERT INTO firings (alert_id, article, story_id, entry_id)
    SELECT alert_id, article, story_id, entry_id FROM (
        SELECT *, min(place) OVER (PARTITION BY alert_id, story_id) AS first_place FROM matched
    ) AS new
    WHERE story_id IS NULL OR place = first_place AND (
        SELECT true FROM firings
        WHERE alert_id = new.alert_id AND story_id = ANY({stories.every_id("new.story_id")}) LIMIT 1
    ) IS NULL
    ORDER BY place ON CONFLICT DO NOTHING RETURNING alert_id, entry_id
"""


class NewEntry(NamedTuple):
    entry: Entry
    # Its title and excerpt as found, if it has been edited since it was stored.
    first_wording: tuple[str | None, str | None] | None


async def is_wanted(db: Database) -> bool:
    """Whether there is an alert, and a webhook to tell of it."""
    sql = "SELECT true FROM webhooks WHERE $1 = ANY(events) AND EXISTS (SELECT FROM alerts)"
    return bool(await db.by_key.value(sql, Event.ALERT))


async def news_among(connection: Connection, entry_ids: Sequence[int]) -> list[NewEntry]:
    """Those that are still there and are no backlog, in the order given."""
    rows = await connection.fetch(
        f"""
        SELECT (SELECT ROW(w.title, w.summary) FROM first_wordings w WHERE w.entry_id = e.id),
               {entries.COLUMNS}
        FROM unnest($1::bigint[]) WITH ORDINALITY AS added (id, place) JOIN entries e USING (id)
        ORDER BY place
        """,
        entry_ids,
    )
    news = (NewEntry(entries.to_entry(columns), first) for first, *columns in rows)
    return [new for new in news if not new.entry.backlog]


async def candidates(
    connection: Connection, entry_ids: Sequence[int], most: int | None
) -> list[Candidate] | None:
    """Older than the entry, of those who then followed its feed. None if there are over `most`."""
    rows = await connection.fetch(_CANDIDATES, entry_ids, most and most + 1)
    if most and len(rows) > most:
        return None
    return [
        Candidate(*found)
        for *found, folder, paths in rows
        if folder is None
        or any(names.is_within(name, folder) for name in names.full_names(json.loads(paths)))
    ]


async def fire(connection: Connection, matches: Sequence[Candidate]) -> list[Candidate]:
    """Those whose alert has not yet fired for the entry's story or article, which it now has."""
    rows = await connection.fetch(
        _FIRE, [match.alert_id for match in matches], [match.entry_id for match in matches]
    )
    fired = set(map(tuple, rows))
    return [match for match in matches if (match.alert_id, match.entry_id) in fired]


async def sweep_firings(db: Database) -> None:
    """Forget old firings, and the first wordings of entries that have been matched."""
    await db.execute(
        """
        DELETE FROM first_wordings
        WHERE NOT awaits_alerts((SELECT added_in FROM entries WHERE id = entry_id))
        """
    )
    # Counted back from the oldest entry that is yet to be matched, as we may have been off since.
    matched_until = await db.value(
        """
        SELECT least(now(), min(at)) FROM changes WHERE kind = 'added' AND (
            number IS NULL OR number >= (SELECT number FROM consumers WHERE name = 'alerts')
            OR id = ANY(ARRAY(SELECT added_in FROM slow_lane WHERE consumer = 'alerts'))
        )
        """
    )
    while await db.by_key.execute(
        f"""
        DELETE FROM firings WHERE (alert_id, article) IN (
            SELECT alert_id, article FROM firings
            WHERE fired_at < $1::timestamptz - interval '{_REMEMBERED_FOR}' LIMIT 5000
        )
        """,
        matched_until,
    ):
        pass
