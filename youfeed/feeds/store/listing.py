"""Listing feeds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from youfeed.db.database import Database, under_host
from youfeed.feeds.store.rows import resolve
from youfeed.feeds.types import ChangedFeed, PastPoll, Summary
from youfeed.urls import shown

# After the id and the address.
_COLUMNS = ", ".join(f"f.{field.name}" for field in fields(Summary)[2:])


@dataclass(frozen=True)
class Filter:
    ids: Sequence[int] | None = None
    state: str | None = None
    # A cause's name, or words in the reason.
    reason: str | None = None
    host: str | None = None
    # Seconds without a successful poll.
    stale: float | None = None
    troubled: bool = False

    def as_sql(self) -> tuple[str, list[object]]:
        conditions = [
            (self.ids, "f.id = ANY({})"),
            (self.state, "f.state = {}"),
            (self.reason, "(f.cause = {0} OR strpos(lower(f.reason), lower({0})) > 0)"),
            (self.host, under_host("f.host", "{0}")),
            (
                self.stale,
                "coalesce(f.last_success_at, f.created_at) < now() - make_interval(secs => {})",
            ),
        ]
        given = [(value, sql) for value, sql in conditions if value is not None]
        clauses = [sql.format(f"${number}") for number, (_, sql) in enumerate(given, 1)]
        if self.troubled:
            clauses.append("(own_state <> 'active' OR held_until > now()) AND is_followed")
        return " AND ".join(clauses) or "true", [value for value, _ in given]


async def listing(
    db: Database, which: Filter, limit: int | None = None, after: int = 0
) -> list[Summary]:
    where, arguments = which.as_sql()
    rows = await db.fetch(
        f"""
        SELECT f.id, f.url, {_COLUMNS} FROM feed_states f
        WHERE {where} AND f.id > ${len(arguments) + 1} ORDER BY f.id LIMIT ${len(arguments) + 2}
        """,
        *arguments,
        after,
        limit,
    )
    return [Summary(feed_id, shown(url), *rest) for feed_id, url, *rest in rows]


async def summary(db: Database, feed_id: int) -> Summary:
    """Of the feed that the id names now."""
    while not (found := await listing(db, Filter(ids=[feed_id]))):
        feed_id = (await resolve(db, str(feed_id))).id
    return found[0]


async def changed(db: Database, ids: Sequence[int]) -> list[ChangedFeed]:
    """A merged feed keeps its old id here, and is described by its survivor."""
    rows = await db.by_key.fetch(
        f"""
        SELECT told.id, f.url, {_COLUMNS}, old.feed_id
        FROM unnest($1::bigint[]) WITH ORDINALITY AS told (id, position)
        LEFT JOIN old_ids old USING (id)
        JOIN feed_states f ON f.id = coalesce(old.feed_id, told.id) ORDER BY position
        """,
        ids,
    )
    return [ChangedFeed(feed_id, shown(url), *rest) for feed_id, url, *rest in rows]


async def recent_polls(db: Database, feed_id: int) -> list[PastPoll]:
    rows = await db.fetch(
        """
        SELECT polled_at, outcome, status, new_entries, edited_entries FROM polls
        WHERE feed_id = $1 ORDER BY polled_at DESC
        """,
        feed_id,
    )
    return [PastPoll(*row) for row in rows]


async def any_sitemap_followed(db: Database) -> bool:
    sql = "SELECT EXISTS (SELECT FROM feeds WHERE kind = 'sitemap' AND followers > 0)"
    return bool(await db.value(sql))
