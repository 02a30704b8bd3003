"""The one door through which entries are stored, whether polled, pushed or read by `add`."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from youfeed import changes
from youfeed.changes import Kind
from youfeed.db.database import Connection, Database
from youfeed.entries.rules.identity import Changes, Fresh
from youfeed.formats.text import search_words

# Entries travel as one array a column, in the order of `_values`.
_TYPES = {
    **dict.fromkeys(("fingerprint", "content_key", "part"), "bigint"),
    **dict.fromkeys(("guid_key", "link_key", "title_key", "text_key"), "bigint"),
    **dict.fromkeys(("dated_at", "published_at"), "timestamptz"),
    **dict.fromkeys(("url", "title", "summary", "author", "image_url", "words"), "text"),
}
_COPIED = ", ".join(list(_TYPES)[:-2])
_GIVEN = ", ".join(f"e.{column}" for column in list(_TYPES)[:-2])
_WORDS = "strip(to_tsvector('italian', e.words))"


class Intake(NamedTuple):
    feed_id: int
    at: datetime
    changes: Changes


class Vanished(Exception):
    """An entry was deleted after the document was compared with it: compare again."""


def _given(**more: str) -> str:
    types = more | _TYPES
    arrays = ", ".join(f"${number}::{kind}[]" for number, kind in enumerate(types.values(), 1))
    return f"unnest({arrays}) AS e ({', '.join(types)})"


_ADD = f"""
    WITH change AS MATERIALIZED (SELECT {changes.NEXT_ID} AS id), added AS (
        INSERT INTO entries (
            feed_id, first_seen_at, change_id, added_in, image_url, words, {_COPIED}
        )
        SELECT feed_id, at, (TABLE change), (TABLE change), image_url, {_WORDS}, {_GIVEN}
        FROM {_given(feed_id="bigint", at="timestamptz")}
        RETURNING id, change_id
    ) {changes.recording(Kind.ADDED, "added")}
"""
_UPDATE = f"""
    WITH updated AS (
        UPDATE entries SET ({_COPIED}) = ({_GIVEN}), words = {_WORDS}, missing_since = NULL,
            image_url = coalesce(e.image_url, CASE WHEN image_looked_up THEN entries.image_url END),
            change_id = CASE WHEN is_visible THEN {changes.NEXT_ID} ELSE change_id END
        FROM {_given(id="bigint", is_visible="boolean")} WHERE entries.id = e.id
        RETURNING entries.id, change_id, is_visible
    ), told AS ({changes.recording(Kind.EDITED, "updated WHERE is_visible")})
    SELECT count(*) FROM updated
"""
_DEPART = """
    UPDATE entries SET missing_since = gone.at
    FROM unnest($1::bigint[], $2::timestamptz[]) AS gone (id, at) WHERE entries.id = gone.id
"""


async def write(connection: Connection, intakes: Sequence[Intake]) -> None:
    """In a transaction that has locked the intakes' feeds."""
    new = [
        (feed_id, at, *_values(item, min(item.keys.dated_at or at, at)))
        for feed_id, at, found in intakes
        # Last first, so that ids order undated entries as their document does.
        for item in reversed(found.new)
    ]
    updated = [
        (update.id, update.is_visible, *_values(update.fresh, update.published_at))
        for intake in intakes
        for update in intake.changes.updates
    ]
    departed = [(entry_id, at) for _, at, found in intakes for entry_id in found.departed]
    if updated and await connection.fetchval(_UPDATE, *zip(*updated, strict=True)) < len(updated):
        raise Vanished
    for statement, rows in ((_ADD, new), (_DEPART, departed)):
        if rows:
            await connection.execute(statement, *zip(*rows, strict=True))


async def add_image(db: Database, entry_id: int, image_url: str) -> None:
    await db.by_key.execute(
        f"""
        WITH pictured AS (
            UPDATE entries SET image_url = $2, change_id = {changes.NEXT_ID}
            WHERE id = $1 AND image_url IS NULL RETURNING id, change_id
        ) {changes.recording(Kind.EDITED, "pictured")}
        """,
        entry_id,
        image_url,
    )


def _values(item: Fresh, published_at: datetime) -> tuple[object, ...]:
    entry = item.entry
    return (
        *(item.fingerprint, item.content_key, item.part, *item.keys, published_at),
        *(entry.url, entry.title, entry.summary, entry.author, entry.image_url),
        # Each word once: positions are not kept, and stemming is a third of an insert's cost.
        " ".join(set(search_words(f"{entry.title or ''} {entry.summary or ''}").split())),
    )
