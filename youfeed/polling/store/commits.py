"""A poll's result, written whole or not at all, many polls to a statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from youfeed.db.database import Database, as_json
from youfeed.entries.rules.identity import Changes, Fresh
from youfeed.feeds.store.rows import POLL_COLUMNS, from_feed
from youfeed.formats.text import search_words
from youfeed.model import Feed

POLLS_KEPT = 10

# Entries travel as one array a column, in the order of `_entry`.
_ENTRY_TYPES = {
    **dict.fromkeys(("commit_number", "id", "fingerprint", "content_key", "part"), "bigint"),
    **dict.fromkeys(("guid_key", "link_key", "title_key", "text_key"), "bigint"),
    **dict.fromkeys(("dated_at", "published_at"), "timestamptz"),
    **dict.fromkeys(("url", "title", "summary", "author", "image_url", "words"), "text"),
    "is_visible": "boolean",
}
_ENTRY_COLUMNS = list(_ENTRY_TYPES)[2:-3]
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
    arrays = ", ".join(f"${n}::{kind}[]" for n, kind in enumerate(_ENTRY_TYPES.values(), 2))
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
    ), written AS MATERIALIZED (
        SELECT * FROM unnest({arrays}) AS e ({", ".join(_ENTRY_TYPES)})
    ), added AS (
        INSERT INTO entries (
            feed_id, first_seen_at, change_id, image_url, words, {", ".join(_ENTRY_COLUMNS)}
        )
        SELECT feed_ids[commit_number], times[commit_number], change_id, e.image_url,
               strip(to_tsvector('italian', e.words)), {entry_values}
        FROM winners, written e WHERE e.id IS NULL AND feed_ids[commit_number] IS NOT NULL
        RETURNING id
    ), updated AS (
        UPDATE entries SET ({", ".join(_ENTRY_COLUMNS)}) = ({entry_values}),
            image_url = coalesce(e.image_url, CASE WHEN image_looked_up THEN entries.image_url END),
            words = strip(to_tsvector('italian', e.words)),
            missing_since = NULL,
            change_id = CASE WHEN is_visible THEN winners.change_id ELSE entries.change_id END
        FROM winners, written e
        WHERE entries.id = e.id AND feed_ids[commit_number] IS NOT NULL
          -- While the table is tiny the planner walks all of it, so most commits skip this step.
          AND EXISTS (SELECT FROM written WHERE id IS NOT NULL)
        RETURNING entries.id, is_visible
    ), missing AS (
        UPDATE entries SET missing_since = won.at
        FROM won, unnest(won.departed) AS gone (id)
        WHERE entries.id = gone.id AND EXISTS (SELECT FROM won WHERE departed <> '{{}}')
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
    feeds, entries = [], []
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
        entries += [
            _entry(number, None, item, min(item.keys.dated_at or commit.at, commit.at), True)
            for item in reversed(changes.new)
        ]
        entries += [_entry(number, *update) for update in changes.updates]
    columns = zip(*entries, strict=True) if entries else [()] * len(_ENTRY_TYPES)
    rows = await db.by_key.fetch(statement, as_json(feeds), *columns)
    won = {row[0] for row in rows}
    return [number in won for number in range(1, len(commits) + 1)]


def _entry(
    commit_number: int, entry_id: int | None, item: Fresh, published_at: datetime, is_visible: bool
) -> tuple[object, ...]:
    entry = item.entry
    return (
        *(commit_number, entry_id, item.fingerprint, item.content_key, item.part),
        *(*item.keys, published_at),
        *(entry.url, entry.title, entry.summary, entry.author, entry.image_url),
        # Each word once: positions are not kept, and stemming is a third of an insert's cost.
        " ".join(set(search_words(f"{entry.title or ''} {entry.summary or ''}").split())),
        is_visible,
    )
