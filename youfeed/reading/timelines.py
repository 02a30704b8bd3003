"""Lists of entries: everybody's, a user's or a feed's."""

from collections.abc import Sequence
from datetime import datetime

from youfeed.db.database import Arguments, Database
from youfeed.entries import changes, merging
from youfeed.entries.entry import COLUMNS, Entry, to_entry
from youfeed.reading import articles
from youfeed.reading.candidates import candidates
from youfeed.reading.selections import Selection, select
from youfeed.reading.types import AsOf, MarkedEntry, Page, Position, Query

_MOST_CANDIDATES = 20_000


async def present(db: Database) -> AsOf:
    number = (await changes.present(db)).number - 1
    return AsOf(number, await db.by_key.value("SELECT clock_timestamp()"))


async def page(db: Database, query: Query, limit: int, start: Position | None = None) -> Page:
    """A user's entries with their marks. None of them was stored after the page's `as_of`."""
    as_of = await present(db)
    found, following = await _walk(db, query, limit, start, as_of)
    return Page(await with_marks(db, query.user, found), following, as_of)


async def timeline(
    db: Database, query: Query, limit: int, start: Position | None = None
) -> tuple[list[Entry], Position | None]:
    """Entries without marks, and where the next page starts if there is one."""
    found, following = await entry_ids(db, query, limit, start)
    return await _by_ids(db, found), following


async def entry_ids(
    db: Database, query: Query, limit: int, start: Position | None = None
) -> tuple[list[int], Position | None]:
    return await _walk(db, query, limit, start, None)


async def entries_by_id(db: Database, user: str, ids: Sequence[int]) -> list[MarkedEntry]:
    """Those that the user follows or has saved, muted or not, in the order asked for."""
    return await with_marks(
        db, user, list(dict.fromkeys(await merging.present_ids(db.by_key, ids)))
    )


async def latest_arrivals(db: Database, user: str) -> dict[int, datetime]:
    """When each followed feed's last entry was stored, if it has any."""
    rows = await db.by_key.fetch(
        f"""
        SELECT s.feed_id, first_seen_at FROM subscriptions s, LATERAL (
            SELECT first_seen_at FROM entries e
            WHERE e.feed_id BETWEEN s.feed_id AND s.feed_id AND {merging.is_visible("e", "$1")}
            ORDER BY e.feed_id DESC, id DESC LIMIT 1
        ) AS latest WHERE user_id = $1
        """,
        user,
    )
    return {row[0]: row[1] for row in rows}


async def matching(db: Database, query: Query, ids: Sequence[int]) -> set[int]:
    """Those of `ids` that a listing for the query would hold."""
    return await selected(db, await select(db.by_key, query), ids)


async def selected(
    db: Database, selection: Selection, ids: Sequence[int], as_of: AsOf | None = None
) -> set[int]:
    arguments = Arguments([ids])
    is_late = articles.came_after("e", as_of, arguments) if as_of else "false"
    sql = f"""
        SELECT e.id FROM unnest($1::bigint[]) AS asked,
        LATERAL (SELECT * FROM entries WHERE id = asked OFFSET 0) AS e
        WHERE {selection.condition(arguments)} AND NOT {is_late}
    """
    return {row[0] for row in await db.by_key.fetch(sql, *arguments)}


async def _walk(
    db: Database, query: Query, limit: int, start: Position | None, as_of: AsOf | None
) -> tuple[list[int], Position | None]:
    selection = await select(db.by_key, query)
    found: list[Position] = []
    # Some candidates are copies or muted, and a second round costs more than a few to spare.
    batch = limit + min(limit, 1000) + 1
    while len(found) <= limit:
        places = await candidates(db, selection, start, batch)
        wanted = await selected(db, selection, [place.id for place in places], as_of)
        found += [place for place in places if place.id in wanted]
        if len(places) < batch:
            break
        # Twice as many as would do at this round's yield, and more after a round with none.
        needed = (limit + 1 - len(found)) * batch // len(wanted) if wanted else 2 * batch
        start, batch = places[-1], min(max(2 * needed, limit), _MOST_CANDIDATES)
    return [place.id for place in found[:limit]], found[limit - 1] if len(found) > limit else None


async def with_marks(db: Database, user: str | None, ids: Sequence[int]) -> list[MarkedEntry]:
    rows = await db.by_key.fetch(
        f"""
        SELECT id, {articles.is_read("e", "$2")}, {articles.is_saved("e", "$2")} FROM entries e
        WHERE id = ANY($1) AND ($2::text IS NULL OR {articles.is_known("e", "$2")})
        """,
        ids,
        user,
    )
    marks = {entry_id: (read, saved) for entry_id, read, saved in rows}
    found = await _by_ids(db, [entry_id for entry_id in ids if entry_id in marks])
    return [MarkedEntry(entry, *marks[entry.id]) for entry in found]


async def _by_ids(db: Database, ids: Sequence[int]) -> list[Entry]:
    rows = await db.by_key.fetch(
        f"""
        SELECT {COLUMNS}
        FROM unnest($1::bigint[]) WITH ORDINALITY AS page (id, place) JOIN entries e USING (id)
        ORDER BY place
        """,
        ids,
    )
    return [to_entry(row) for row in rows]
