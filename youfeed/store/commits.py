"""A poll's result, written whole or not at all, many polls to a statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from youfeed.formats.text import search_words
from youfeed.model import Feed
from youfeed.policy.identity import Changes, Fresh
from youfeed.store.database import Database, as_json
from youfeed.store.rows import POLL_COLUMNS, from_feed

POLLS_KEPT = 10

_ENTRY_COLUMNS = (
    *("fingerprint", "content_key", "guid_key", "link_key", "title_key", "text_key", "dated_at"),
    *("part", "published_at", "url", "title", "summary", "author"),
)
_ENTRY_RECORD = """
    commit_number int, id bigint, fingerprint bigint, content_key bigint, guid_key bigint,
    link_key bigint, title_key bigint, text_key bigint, dated_at timestamptz, part bigint,
    published_at timestamptz, url text, title text, summary text, author text, image_url text,
    words text, is_visible boolean
"""
_PUSH_COLUMNS = ("stories", "watched", "paced_at", "images_until", "last_entry_at")


@dataclass(frozen=True, slots=True)
class Commit:
    feed: Feed
    at: datetime
    # None when nothing was asked of the site, which leaves no trace in the feed's history.
    outcome: str | None = None
    changes: Changes | None = None
    # The revision of the feed that `changes` were worked out against.
    revision: int | None = None
    # What the other side told us must be written even if our lease has lapsed.
    is_refusal: bool = False


def _statement(columns: Sequence[str], condition: str, also: str = "") -> str:
    entry_values = ", ".join(f"e.{column}" for column in _ENTRY_COLUMNS)
    return f"""
    WITH given AS MATERIALIZED (
        SELECT c.*, f.* FROM jsonb_array_elements($1) AS item,
        jsonb_to_record(item) AS c (
            commit_number int, at timestamptz, outcome text, is_refusal boolean,
            new_entries int, edited_entries int, departed bigint[]
        ),
        jsonb_populate_record(NULL::feeds, item) AS f
        ORDER BY f.id
    ), won AS (
        UPDATE feeds SET {", ".join(f"{column} = given.{column}" for column in columns)}, {also}
            ambiguous = coalesce(given.ambiguous, feeds.ambiguous),
            revision = feeds.revision + (given.revision IS NOT NULL)::int
        FROM given
        WHERE feeds.id = given.id AND {condition}
          AND (given.revision IS NULL OR given.revision = feeds.revision)
        RETURNING feeds.id AS feed_id, commit_number, at, outcome, feeds.polls, feeds.last_status,
                  new_entries, edited_entries, departed
    ), winners AS MATERIALIZED (
        -- Looked up by position, as a join of two lists would compare every pair.
        SELECT array_agg(won.feed_id ORDER BY given.commit_number) AS feed_ids,
               array_agg(won.at ORDER BY given.commit_number) AS times,
               nextval('changes_id_seq') AS change_id
        FROM given LEFT JOIN won USING (commit_number)
    ), added AS (
        INSERT INTO entries (
            feed_id, first_seen_at, change_id, image_url, words, {", ".join(_ENTRY_COLUMNS)}
        )
        SELECT feed_ids[commit_number], times[commit_number], change_id, e.image_url,
               strip(to_tsvector('italian', e.words)), {entry_values}
        FROM winners, jsonb_to_recordset($2) AS e ({_ENTRY_RECORD})
        WHERE feed_ids[commit_number] IS NOT NULL
        RETURNING id
    ), updated AS (
        UPDATE entries SET ({", ".join(_ENTRY_COLUMNS)}) = ({entry_values}),
            image_url = coalesce(e.image_url, CASE WHEN image_looked_up THEN entries.image_url END),
            words = strip(to_tsvector('italian', e.words)),
            missing_since = NULL,
            change_id = CASE WHEN is_visible THEN winners.change_id ELSE entries.change_id END
        FROM winners, jsonb_to_recordset($3) AS e ({_ENTRY_RECORD})
        WHERE entries.id = e.id AND feed_ids[commit_number] IS NOT NULL
        RETURNING entries.id, is_visible
    ), missing AS (
        UPDATE entries SET missing_since = won.at
        FROM won, unnest(won.departed) AS gone (id) WHERE entries.id = gone.id
    ), announced AS (
        INSERT INTO changes (id, kind, ids)
        SELECT (SELECT change_id FROM winners), 'entries', array_agg(id ORDER BY id)
        FROM (SELECT id FROM added UNION ALL SELECT id FROM updated WHERE is_visible) AS shown
        HAVING count(*) > 0
    ), history AS (
        INSERT INTO polls
        SELECT feed_id, polls % {POLLS_KEPT}, at, outcome, last_status, new_entries, edited_entries
        FROM won WHERE outcome IS NOT NULL
        ON CONFLICT (feed_id, slot) DO UPDATE
        SET (polled_at, outcome, status, new_entries, edited_entries) = (
            excluded.polled_at, excluded.outcome, excluded.status,
            excluded.new_entries, excluded.edited_entries
        )
    )
    SELECT commit_number FROM won
    """


_POLLS = _statement(
    POLL_COLUMNS,
    "(feeds.lease = given.lease OR given.is_refusal AND feeds.url = given.url)",
    also="lease = NULL, lease_until = NULL,",
)
_PUSHES = _statement(_PUSH_COLUMNS, "true")


async def commit_polls(db: Database, commits: list[Commit]) -> list[bool]:
    """False for a commit whose lease was lost or whose entries another writer has changed."""
    return await _commit(db, _POLLS, commits)


async def commit_push(db: Database, commit: Commit) -> bool:
    """Needs no lease, and leaves the schedule and the validators alone."""
    return (await _commit(db, _PUSHES, [commit]))[0]


async def _commit(db: Database, statement: str, commits: list[Commit]) -> list[bool]:
    feeds, added, updated = [], [], []
    for number, commit in enumerate(commits, 1):
        changes = commit.changes or Changes()
        feeds.append(
            from_feed(commit.feed)
            | {
                "commit_number": number,
                "at": commit.at,
                "outcome": commit.outcome,
                "is_refusal": commit.is_refusal,
                "revision": commit.revision,
                "ambiguous": changes.ambiguous if commit.changes else None,
                "new_entries": len(changes.new),
                "edited_entries": sum(update.is_visible for update in changes.updates),
                "departed": changes.departed,
            }
        )
        # Last first, so that ids order undated entries as their document does.
        added += [
            _entry(number, item, min(item.keys.dated_at or commit.at, commit.at))
            for item in reversed(changes.new)
        ]
        updated += [
            _entry(number, u.fresh, u.published_at) | {"id": u.id, "is_visible": u.is_visible}
            for u in changes.updates
        ]
    rows = await db.by_key.fetch(statement, as_json(feeds), as_json(added), as_json(updated))
    won = {row[0] for row in rows}
    return [number in won for number in range(1, len(commits) + 1)]


def _entry(commit_number: int, item: Fresh, published_at: datetime) -> dict[str, Any]:
    entry = item.entry
    return {
        "commit_number": commit_number,
        "fingerprint": item.fingerprint,
        "content_key": item.content_key,
        **item.keys._asdict(),
        "part": item.part,
        "published_at": published_at,
        "url": entry.url,
        "title": entry.title,
        "summary": entry.summary,
        "author": entry.author,
        "image_url": entry.image_url,
        "words": search_words(f"{entry.title or ''} {entry.summary or ''}"),
    }
