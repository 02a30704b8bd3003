"""The one door through which entries are stored, whether polled, pushed or read by `add`."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from youfeed import changes
from youfeed.changes import Kind
from youfeed.db.database import Connection, Database, as_json
from youfeed.entries.rules.identity import Changes, Fresh
from youfeed.entries.rules.search import Wording
from youfeed.entries.store.merging import drop_superseded
from youfeed.entries.types import BACKLOG_AGE
from youfeed.formats.types import Entry

# Entries travel as one array a column, in this order.
_TYPES = {
    "shares_link": "boolean",
    **dict.fromkeys(("fingerprint", "content_key", "details_key", "part"), "bigint"),
    **dict.fromkeys(("guid_key", "link_key", "title_key", "text_key"), "bigint"),
    **dict.fromkeys(("dated_at", "published_at"), "timestamptz"),
    **dict.fromkeys(("url", "title", "summary", "author", "categories", "enclosures"), "text"),
    **dict.fromkeys(("words", "wording", "image_url"), "text"),
    "page_key": "bigint",
}
# An array cannot hold lists of unequal length, so a list travels as text.
_LISTS = {
    "categories": "string_to_array(e.categories, E'\\n')",
    "enclosures": "e.enclosures::jsonb",
    "words": "array_to_tsvector(string_to_array(e.words, ' '))",
}
_COPIED = ", ".join(list(_TYPES)[:-2])
_GIVEN = ", ".join(_LISTS.get(column, f"e.{column}") for column in list(_TYPES)[:-2])
# For a takedown that came after the document was compared.
_IS_ALLOWED = "NOT EXISTS (SELECT FROM takedowns WHERE page_key = e.page_key)"


class Intake(NamedTuple):
    feed_id: int
    at: datetime
    changes: Changes
    is_first_read: bool = False


class Vanished(Exception):
    """An entry was deleted after the document was compared with it: compare again."""


def _given(**more: str) -> str:
    types = more | _TYPES
    arrays = ", ".join(f"${number}::{kind}[]" for number, kind in enumerate(types.values(), 1))
    return f"unnest({arrays}) AS e ({', '.join(types)})"


_ADD = f"""
    WITH change AS MATERIALIZED (SELECT {changes.NEXT_ID} AS id), added AS (
        INSERT INTO entries (
            feed_id, first_seen_at, backlog, change_id, added_in, image_url, {_COPIED}
        )
        SELECT feed_id, at, backlog, (TABLE change), (TABLE change), image_url, {_GIVEN}
        FROM {_given(feed_id="bigint", at="timestamptz", backlog="boolean")} WHERE {_IS_ALLOWED}
        RETURNING id, change_id
    ) {changes.recording(Kind.ADDED, "added")}
"""
# A restricted entry is updated only when its feed's new address lists it, and is then for all. A
# picture that was looked up stays behind, unless the entry has never changed.
_UPDATE = f"""
    WITH change AS MATERIALIZED (SELECT {changes.NEXT_ID} AS id), updated AS (
        UPDATE entries SET ({_COPIED}) = ({_GIVEN}), missing_since = NULL, audience = NULL,
            image_url = coalesce(e.image_url, CASE
                WHEN image_looked_up AND (audience IS NULL OR edited_at IS NULL AND NOT is_visible)
                THEN entries.image_url
            END),
            change_id = CASE WHEN is_visible OR audience IS NOT NULL THEN (TABLE change)
                             ELSE change_id END,
            edited_at = CASE WHEN is_visible THEN at ELSE edited_at END
        FROM {_given(id="bigint", at="timestamptz", is_visible="boolean")}
        WHERE entries.id = e.id AND {_IS_ALLOWED}
        RETURNING entries.id, change_id, change_id = (TABLE change) AS is_told
    ), told AS ({changes.recording(Kind.EDITED, "updated WHERE is_told")})
    SELECT count(*) FROM updated
"""
_DEPART = """
    UPDATE entries SET missing_since = gone.at
    FROM unnest($1::bigint[], $2::timestamptz[]) AS gone (id, at) WHERE entries.id = gone.id
"""
# The entry that had a link to itself until now shares it as well.
_SHARE = """
    UPDATE entries SET shares_link = true
    FROM unnest($1::bigint[], $2::bigint[]) AS shared (feed, link)
    WHERE link_key = link AND shares_link = false AND feed_id + 0 = feed AND audience IS NULL
"""


async def write(connection: Connection, intakes: Sequence[Intake]) -> None:
    """In a transaction that has locked the intakes' feeds."""
    ambiguous = {(intake.feed_id, key) for intake in intakes for key in intake.changes.ambiguous}
    shared: set[tuple[int, int | None]] = set()

    def values(feed_id: int, item: Fresh, published_at: datetime) -> tuple[object, ...]:
        if shares_link := (link := (feed_id, item.keys.link_key)) in ambiguous:
            shared.add(link)
        return shares_link, *_values(item, published_at)

    new = [
        (feed_id, at, is_first_read or at - date >= BACKLOG_AGE, *values(feed_id, item, date))
        for feed_id, at, found, is_first_read in intakes
        # Last first, so that ids order undated entries as their document does.
        for item in reversed(found.new)
        for date in [min(item.keys.dated_at or at, at)]
    ]
    updated = [
        (update.id, at, update.is_visible, *values(feed_id, update.fresh, update.published_at))
        for feed_id, at, found, _ in intakes
        for update in found.updates
    ]
    departed = [(entry_id, at) for _, at, found, _ in intakes for entry_id in found.departed]
    if updated and await connection.fetchval(_UPDATE, *zip(*updated, strict=True)) < len(updated):
        raise Vanished
    for statement, rows in ((_ADD, new), (_DEPART, departed), (_SHARE, shared)):
        if rows:
            await connection.execute(statement, *zip(*rows, strict=True))
    if new:
        await drop_superseded(connection, [one.feed_id for one in intakes if one.changes.new])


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
    wording = Wording.of(entry.title, entry.summary)
    return (
        *(item.fingerprint, item.content_key, item.details_key, item.part),
        *(*item.keys, published_at),
        *(entry.url, entry.title, entry.summary, entry.author, *_lists(entry)),
        *(" ".join(wording.stems), wording.text, entry.image_url, item.page_key),
    )


def _lists(entry: Entry) -> tuple[str | None, str | None]:
    enclosures = as_json(entry.enclosures) if entry.enclosures else None
    return "\n".join(entry.categories) or None, enclosures
