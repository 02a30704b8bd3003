"""Marking articles read and saved. An entry that the user cannot see is passed over in silence."""

from collections.abc import Sequence
from datetime import datetime

from youfeed import entries, stories
from youfeed.db.arguments import Arguments
from youfeed.db.database import Connection, Database
from youfeed.errors import OverLimit
from youfeed.users.store import articles
from youfeed.users.store.selections import select
from youfeed.users.store.subscriptions import lock_user
from youfeed.users.types import MAX_MARKED_AT_ONCE, MAX_SAVED, AsOf, Query

# One copy of each article among the entries $2 that the user $1 may mark.
_ASKED = f"""
    SELECT DISTINCT ON (article) {articles.article("e")} AS article, e.* FROM entries e
    WHERE id = ANY($2) AND {articles.is_known("e", "$1")} ORDER BY article, id
"""
_READ = f"""
    INSERT INTO marks (user_id, article, entry_id, is_read)
    SELECT $1::text, article, id, $3 FROM ({_ASKED}) AS e
    ON CONFLICT (user_id, article) DO UPDATE
    SET (entry_id, marked_at, is_read) = (excluded.entry_id, excluded.marked_at, excluded.is_read)
"""
_SAVE = f"""
    INSERT INTO saved (user_id, entry_id, published_at)
    SELECT $1::text, id, published_at FROM ({_ASKED}) AS e WHERE NOT {articles.is_saved("e", "$1")}
"""
_UNSAVE = f"""
    DELETE FROM saved WHERE user_id = $1 AND entry_id = ANY(ARRAY(
        SELECT copy.id FROM ({_ASKED}) AS e, LATERAL {articles.copies_of("article")} AS copy
    ))
"""


async def mark(
    db: Database,
    user: str,
    ids: Sequence[int],
    *,
    read: bool | None = None,
    saved: bool | None = None,
) -> None:
    """Sets what is not None, on all these entries or on none."""
    if len(ids) > MAX_MARKED_AT_ONCE:
        raise OverLimit(
            "too_many_entries", f"At most {MAX_MARKED_AT_ONCE:,} entries can be marked at once."
        )
    await _mark(db, user, ids, read, saved)


async def mark_story(
    db: Database, user: str, story_id: int, *, read: bool | None = None, saved: bool | None = None
) -> None:
    """The entries that the user has of it today. The id may be from before a merge of stories."""
    rows = await db.by_key.fetch(
        f"""
        SELECT id FROM entries e
        WHERE story_id = {stories.current_id("$2::bigint")} AND {articles.is_known("e", "$1")}
        """,
        user,
        story_id,
    )
    await _mark(db, user, [row[0] for row in rows], read, saved)


async def _mark(
    db: Database, user: str, ids: Sequence[int], read: bool | None, saved: bool | None
) -> None:
    async def write(connection: Connection) -> None:
        await lock_user(connection, user)
        # An edit or a merge that is under way must either see these marks, or be waited for.
        await connection.execute(
            "SELECT FROM entries WHERE id = ANY($1) ORDER BY id FOR SHARE", ids
        )
        present = await entries.present_ids(connection, ids)
        if read is not None:
            await connection.execute(_READ, user, present, read)
        if saved is not None:
            await connection.execute(_SAVE if saved else _UNSAVE, user, present)
        sql = "SELECT count(*) FROM saved WHERE user_id = $1"
        if saved and await connection.fetchval(sql, user) > MAX_SAVED:
            raise OverLimit(
                "too_many_saved", f"A user may save at most {MAX_SAVED:,} entries: unsave some."
            )

    await db.by_key.transaction(write)


async def mark_all_read(
    db: Database,
    user: str,
    until: AsOf | datetime,
    *,
    feed_id: int | None = None,
    folder: str | None = None,
) -> None:
    """All that had arrived by then, whatever its date, and muted or not."""
    query = Query(user, feed_id, folder=folder, with_muted=True)
    feed_ids = (await select(db.by_key, query)).feed_ids
    arguments = Arguments([user, feed_ids, until.at if isinstance(until, AsOf) else None])
    sql = f"""
        WITH reached AS MATERIALIZED (
            SELECT feed_id, reached.*
            FROM subscriptions s, LATERAL {articles.reached("s.feed_id", until, arguments)} reached
            WHERE user_id = $1 AND (feed_id IN (SELECT unnest($2::bigint[]))) IS TRUE
              AND followed_at <= coalesce($3::timestamptz, 'infinity') AND read_to > 0
        ), raised AS (
            INSERT INTO watermarks AS old SELECT $1, * FROM reached
            ON CONFLICT (user_id, feed_id) DO UPDATE
            SET read_to = greatest(old.read_to, excluded.read_to), spared = ARRAY(
                SELECT DISTINCT id FROM unnest(old.spared || excluded.spared) AS e (id)
                WHERE NOT {articles.is_under("old", "e")}
                  AND NOT {articles.is_under("excluded", "e")}
            )
            WHERE old.read_to < excluded.read_to OR old.spared <> '{{}}'
        )
        UPDATE marks SET is_read = true, marked_at = clock_timestamp()
        WHERE user_id = $1 AND NOT is_read AND (
            SELECT true FROM {articles.copies_of("article")} AS copy JOIN reached USING (feed_id)
            WHERE {articles.is_under("reached", "copy")} AND {entries.is_visible("copy", "$1")}
            LIMIT 1
        )
    """

    async def write(connection: Connection) -> None:
        await lock_user(connection, user)
        # A merge takes the same rows before it works out the watermarks anew.
        await connection.execute("SELECT FROM subscriptions WHERE user_id = $1 FOR SHARE", user)
        await connection.execute(sql, *arguments)

    await db.by_key.transaction(write)
