"""The one way in for entries: compares a document with what is stored, and writes the news."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from youfeed.db.batcher import Batcher
from youfeed.db.connector import Connection
from youfeed.db.database import Database, Row, as_json, outlasting_outage
from youfeed.entries import takedowns
from youfeed.entries.changes import NEXT_ID, ChangeKind, recording
from youfeed.entries.entry import BACKLOG_AGE
from youfeed.entries.identity import Changes, Fresh, Keys, Stored, doubtful, reconcile
from youfeed.entries.merging import drop_superseded
from youfeed.entries.search import Wording
from youfeed.parsing.document import Document
from youfeed.parsing.types import Entry, Item
from youfeed.threads import compute

_LIGHT_ITEMS = 150
_UNDATED = datetime.min.replace(tzinfo=UTC)

# By fingerprint, each with the key of its document.
_Items = dict[int, tuple[int | None, Document, Item]]


class Comparer:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._listed = Batcher(partial(listed, db))
        self._departed = Batcher(partial(departed, db))
        self._allowed = Batcher(partial(takedowns.allowed, db))

    async def compare(
        self,
        feed_id: int,
        documents: Mapping[int | None, Document],
        is_covered: Callable[[Stored], bool],
        ambiguous: Sequence[int],
        *,
        is_first: bool,
        room: int | None = None,
    ) -> Changes | None:
        """None if nothing has changed. With `is_first` the feed has never had an entry.

        Of new items, the newest are taken for which there is `room`.
        """
        listed = [] if is_first else await outlasting_outage(self._listed, feed_id)
        items = {
            item.fingerprint ^ (part or 0): (part, document, item)
            for part, document in documents.items()
            for item in document.raw.items
        }
        unchanged = [entry for entry in listed if entry.fingerprint in items]
        others = [entry for entry in listed if entry.fingerprint not in items]
        for entry in unchanged:
            items.pop(entry.fingerprint, None)
        if not items and not any(map(is_covered, others)):
            return None
        unknown = len(items)
        # Cleaning is the dear part. Each entry that no item accounts for may be one's old wording.
        if room is not None and unknown > (most := room + len(others)):
            items = await compute(partial(_newest, items, most), is_heavy=True) if most else {}

        def clean() -> list[Fresh]:
            return [
                Fresh.of(fingerprint, entry, part)
                for fingerprint, (part, document, item) in items.items()
                if (entry := document.clean(item))
            ]

        is_heavy = len(items) > _LIGHT_ITEMS
        fresh = await compute(clean, is_heavy=is_heavy)
        if fresh:
            fresh = await outlasting_outage(self._allowed, (feed_id, fresh))
        if fresh and not is_first:
            search = _search(feed_id, fresh, set(ambiguous))
            others += await outlasting_outage(self._departed, search)
            if ids := doubtful(fresh, others):
                others = await outlasting_outage(with_wording, self._db, others, ids)
        changes = await compute(
            lambda: reconcile(fresh, unchanged, others, ambiguous, is_covered), is_heavy=is_heavy
        )
        changes.has_left_out = len(items) < unknown
        if room is not None and len(changes.new) > room:
            changes.new.sort(key=lambda item: item.keys.dated_at or _UNDATED, reverse=True)
            changes.new, changes.has_left_out = changes.new[:room], True
        has_news = changes.has_left_out or changes.new or changes.updates or changes.departed
        return changes if has_news or set(changes.ambiguous) != set(ambiguous) else None


def _newest(items: _Items, most: int) -> _Items:
    """In the order that they had, which also decides among the undated."""

    def date(fingerprint: int) -> datetime:
        _, document, item = items[fingerprint]
        return document.published_at(item.read()) or _UNDATED

    newest = set(sorted(items, key=date, reverse=True)[:most])
    return {fingerprint: item for fingerprint, item in items.items() if fingerprint in newest}


class _Wanted(NamedTuple):
    feed_id: int
    # Values to look for, by the name of their column.
    keys: Mapping[str, Sequence[int]]


def _search(feed_id: int, fresh: list[Fresh], ambiguous: set[int]) -> _Wanted:
    def telling(key: int | None) -> list[int]:
        return [] if key is None or key in ambiguous else [key]

    keys = [item.keys for item in fresh]
    return _Wanted(
        feed_id,
        {
            "guid_key": [key for k in keys for key in telling(k.guid_key)],
            "link_key": [key for k in keys for key in telling(k.link_key)],
            "title_key": list({key for k in keys for key in telling(k.title_key)}),
        },
    )


_COLUMNS = """
    e.id, e.fingerprint, e.guid_key, e.link_key, e.title_key, e.text_key, e.dated_at,
    e.content_key, e.published_at, e.first_seen_at, e.missing_since IS NULL, e.part,
    e.details_key
"""


async def listed(db: Database, feed_ids: list[int]) -> list[list[Stored]]:
    """For each feed, the entries that its last document listed."""
    rows = await db.by_key.fetch(
        f"""
        SELECT ARRAY(
            SELECT ROW({_COLUMNS}) FROM entries e WHERE feed_id = feed AND missing_since IS NULL
        )
        FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (feed, position) ORDER BY position
        """,
        feed_ids,
    )
    return [list(map(_stored, row[0])) for row in rows]


async def departed(db: Database, searches: list[_Wanted]) -> list[list[Stored]]:
    """Entries that have left their feed, and may be coming back. A restricted one cannot."""
    branches = []
    arguments: list[list[int]] = []
    for position, column in enumerate(("guid_key", "link_key", "title_key"), 1):
        wanted = [(search.feed_id, key) for search in searches for key in search.keys[column]]
        arguments += [[feed_id for feed_id, _ in wanted], [key for _, key in wanted]]
        # "+ 0" keeps the planner from walking through all of a feed's entries.
        branches.append(
            f"""
            SELECT {_COLUMNS}, e.feed_id
            FROM unnest(${2 * position - 1}::bigint[], ${2 * position}::bigint[]) AS w (feed, key),
            LATERAL (
                SELECT * FROM entries
                WHERE {column} = key AND feed_id + 0 = feed AND missing_since IS NOT NULL
                  AND audience IS NULL OFFSET 0
            ) AS e
            """
        )
    found: dict[int, dict[int, Stored]] = {search.feed_id: {} for search in searches}
    for row in await db.by_key.fetch(" UNION ALL ".join(branches), *arguments):
        found[row["feed_id"]][row["id"]] = _stored(row)
    return [list(found[search.feed_id].values()) for search in searches]


async def with_wording(db: Database, entries: list[Stored], ids: list[int]) -> list[Stored]:
    """The entries, of which those in `ids` get their link and excerpt."""
    rows = await db.by_key.fetch("SELECT id, url, summary FROM entries WHERE id = ANY($1)", ids)
    wording = {row["id"]: {"url": row["url"], "summary": row["summary"]} for row in rows}
    return [entry._replace(**wording.get(entry.id, {})) for entry in entries]


def _stored(row: Row) -> Stored:
    return Stored(row[0], row[1], Keys(*row[2:7]), *row[7:13])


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


class FeedChanges(NamedTuple):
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
    WITH change AS MATERIALIZED (SELECT {NEXT_ID} AS id), added AS (
        INSERT INTO entries (
            feed_id, first_seen_at, backlog, change_id, added_in, image_url, {_COPIED}
        )
        SELECT feed_id, at, backlog, (TABLE change), (TABLE change), image_url, {_GIVEN}
        FROM {_given(feed_id="bigint", at="timestamptz", backlog="boolean")} WHERE {_IS_ALLOWED}
        RETURNING id, change_id
    ) {recording(ChangeKind.ADDED, "added")}
"""
# A restricted entry is updated only when its feed's new address lists it, and is then for all. A
# picture that was looked up stays behind, unless the entry has never changed.
_UPDATE = f"""
    WITH change AS MATERIALIZED (SELECT {NEXT_ID} AS id), updated AS (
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
    ), told AS ({recording(ChangeKind.EDITED, "updated WHERE is_told")})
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


async def write(connection: Connection, intakes: Sequence[FeedChanges]) -> None:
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
            UPDATE entries SET image_url = $2, change_id = {NEXT_ID}
            WHERE id = $1 AND image_url IS NULL RETURNING id, change_id
        ) {recording(ChangeKind.EDITED, "pictured")}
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
