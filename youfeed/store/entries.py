"""Listing, searching and deleting entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from youfeed.formats.text import search_words
from youfeed.model import FOREVER
from youfeed.store.database import Connection, Database, Row, under_host

PUBLIC_COLUMNS = """
    e.id, e.feed_id, e.url, e.title, e.summary, e.author, e.image_url,
    e.published_at, e.first_seen_at
"""
_DELETED_AT_ONCE = 5000


class Position(NamedTuple):
    published_at: datetime = FOREVER
    id: int = 0


@dataclass(frozen=True)
class Query:
    user: str | None = None
    feed_id: int | None = None
    search: str | None = None
    # Show an article that two of the user's feeds carry only where it was stored first.
    fold: bool = False


async def page(
    db: Database, query: Query, limit: int, before: Position | None = None
) -> tuple[list[dict[str, Any]], Position | None]:
    """Newest first, and where the next page starts if there is one."""
    found: list[Row] = []
    position = before or Position()
    while len(found) <= limit:
        rows = await _fetch(db, query, limit + 1, position)
        found += [row for row in rows if not row["is_folded"]]
        if len(rows) <= limit:
            break
        position = Position(rows[-1]["published_at"], rows[-1]["id"])
    entries = [{k: v for k, v in row.items() if k != "is_folded"} for row in found[:limit]]
    if len(found) <= limit:
        return entries, None
    return entries, Position(entries[-1]["published_at"], entries[-1]["id"])


async def matching(db: Database, query: Query, ids: list[int]) -> set[int]:
    """Those of `ids` that a listing for the query would hold."""
    rows = await db.fetch(
        """
        SELECT id FROM entries e WHERE id = ANY($1) AND ($2::bigint IS NULL OR feed_id = $2)
          AND ($3::text IS NULL
               OR feed_id IN (SELECT feed_id FROM subscriptions WHERE user_id = $3))
          AND ($4::text IS NULL OR words @@ plainto_tsquery('italian', $4))
        """,
        ids,
        query.feed_id,
        query.user,
        search_words(query.search) if query.search else None,
    )
    return {row[0] for row in rows}


async def delete_entries(connection: Connection, ids: Sequence[int]) -> None:
    await connection.execute(
        """
        WITH gone AS (DELETE FROM entries WHERE id = ANY($1) RETURNING id)
        INSERT INTO changes (kind, ids)
        SELECT 'deleted', array_agg(id ORDER BY id) FROM gone HAVING count(*) > 0
        """,
        ids,
    )


async def expire(db: Database, left_before: datetime) -> int:
    """Delete the entries that left their feed long ago."""
    return await _delete_where(db, "missing_since < $1", left_before)


async def purge_host(db: Database, host: str) -> int:
    # Polls under way lose their lease, and the next poll reads the whole feed again.
    await db.execute(
        f"""
        UPDATE feeds SET etag = NULL, last_modified = NULL, body_hash = NULL, parts = NULL,
            lease = NULL, lease_until = NULL, revision = revision + 1
        WHERE {under_host("host", "$1")}
        """,
        host,
    )
    return await _delete_where(
        db, f"feed_id = ANY(ARRAY(SELECT id FROM feeds WHERE {under_host('host', '$1')}))", host
    )


async def _delete_where(db: Database, condition: str, argument: object) -> int:
    async def delete_some(connection: Connection) -> int:
        rows = await connection.fetch(
            f"SELECT id FROM entries WHERE {condition} LIMIT {_DELETED_AT_ONCE} FOR UPDATE",
            argument,
        )
        await delete_entries(connection, [row[0] for row in rows])
        return len(rows)

    total = 0
    while deleted := await db.by_key.transaction(delete_some):
        total += deleted
    return total


async def _fetch(db: Database, query: Query, limit: int, before: Position) -> list[Row]:
    arguments: list[object] = [limit, *before]

    def parameter(value: object) -> str:
        arguments.append(value)
        return f"${len(arguments)}"

    matches = "true"
    if query.search and query.search.strip():
        words = parameter(search_words(query.search))
        matches = f"words @@ (SELECT plainto_tsquery('italian', {words}))"
    if query.feed_id is not None:
        matches += f" AND feed_id = {parameter(query.feed_id)}"
    newest = "ORDER BY published_at DESC, id DESC LIMIT $1"
    candidates = f"""
        SELECT id, published_at FROM entries WHERE (published_at, id) < ($2, $3) AND {matches}
    """
    is_folded = "false"
    if query.user is not None:
        user = parameter(query.user)
        # The newest of each followed feed: the cost does not grow with anyone else's entries.
        candidates = f"""
            SELECT newest.* FROM subscriptions s,
            LATERAL ({candidates} AND feed_id = s.feed_id {newest}) AS newest
            WHERE user_id = {user}
        """
        if query.fold:
            is_folded = f"""EXISTS (
                SELECT FROM entries twin
                WHERE link_key = e.link_key AND id + 0 < e.id AND feed_id <> e.feed_id AND {matches}
                  AND (SELECT true FROM subscriptions s
                       WHERE user_id = {user} AND s.feed_id = twin.feed_id)
                  AND NOT EXISTS (
                      SELECT FROM feeds f
                      WHERE f.id IN (e.feed_id, twin.feed_id) AND e.link_key = ANY(ambiguous)
                  )
            )"""
    sql = f"""
        SELECT {PUBLIC_COLUMNS}, {is_folded} AS is_folded
        FROM ({candidates} {newest}) AS page JOIN entries e USING (id)
        ORDER BY page.published_at DESC, page.id DESC
    """
    return await (db if query.user is None else db.by_key).fetch(sql, *arguments)
