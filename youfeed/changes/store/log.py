"""The change log.

A serial id would skip rows that commit late. So rows get their numbers only once they are
visible, from one sequencer at a time, and a reader never finds a smaller number later.
"""

from collections.abc import Sequence

from youfeed.changes.types import Batch, Change, Cursor, Kind
from youfeed.db import keyvalue
from youfeed.db.database import Connection, Database, Pool

# For a statement that stores a row's id on its entries, and then writes the row with `recording`.
NEXT_ID = "(SELECT nextval('changes_id_seq'))"
_PRUNED_AT_ONCE = 2000


async def record(connection: Connection, kind: Kind, ids: Sequence[int]) -> None:
    """In the transaction of what it tells of."""
    if ids:
        await connection.execute("INSERT INTO changes (kind, ids) VALUES ($1, $2)", kind, ids)


def recording(kind: Kind, rows: str) -> str:
    """SQL that records `rows`, a relation of `id` and a `change_id` drawn from `NEXT_ID`."""
    return f"""
        INSERT INTO changes (id, kind, ids)
        SELECT change_id, '{kind}', array_agg(id ORDER BY id) FROM {rows} GROUP BY change_id
    """


async def present(db: Database) -> Cursor:
    """Number what has committed, and return the cursor that follows it."""
    following = "SELECT coalesce(max(number), 0) + 1 FROM changes"
    number = await db.by_key.value(
        f"SELECT ({following}) WHERE NOT EXISTS (SELECT FROM changes WHERE number IS NULL)"
    )
    if number is None:
        # Sent as one message: the update sees what the last sequencer did, and a process that
        # freezes cannot be caught holding the lock.
        await db.by_key.execute(
            """
            SELECT pg_advisory_xact_lock(hashtext('youfeed sequencer'));
            UPDATE changes SET number = numbered.number, numbered_at = clock_timestamp()
            FROM (
                SELECT id, nextval('change_numbers') AS number
                FROM (SELECT id FROM changes WHERE number IS NULL ORDER BY id + 0) AS waiting
            ) AS numbered
            WHERE changes.id = numbered.id
            """
        )
        number = await db.by_key.value(following)
    return Cursor(number)


async def as_it_was(db: Database, seconds_ago: float) -> Cursor:
    """The cursor that follows the last row which is that old."""
    number = await db.by_key.value(
        """
        SELECT number FROM changes WHERE number > 0 AND at <= now() - make_interval(secs => $1)
        ORDER BY number DESC LIMIT 1
        """,
        seconds_ago,
    )
    return Cursor((number or 0) + 1)


async def read(db: Pool | Connection, start: Cursor, end: Cursor, most_ids: int) -> Batch:
    """The next changes, up to an `end` that `present` gave. A batch may be short before the end."""
    rows = await db.fetch(
        """
        SELECT changes.id, number, kind, cardinality(ids) AS size, skipped,
               ids[skipped + 1 : skipped + $3] AS ids
        FROM changes, LATERAL (SELECT CASE WHEN number = $1 THEN $2 ELSE 0 END) AS s (skipped)
        WHERE number >= $1 AND number < $4 ORDER BY number LIMIT least($3, 100)
        """,
        *start,
        most_ids,
        end.number,
    )
    changes, cursor, room = [], end, most_ids
    for row in rows:
        ids = row["ids"][:room]
        changes.append(Change(row["id"], Kind(row["kind"]), ids))
        offset = row["skipped"] + len(ids)
        is_done = offset >= row["size"]
        cursor = Cursor(row["number"] + 1) if is_done else Cursor(row["number"], offset)
        if (room := room - len(ids)) == 0:
            break
    return Batch(changes, cursor)


async def prune(db: Database, is_obsolete: str) -> None:
    """Sweep on through the log, and drop each `change` for which the SQL `is_obsolete` holds."""
    start = await keyvalue.get(db, "changes pruned to") or 0
    reached = await db.by_key.value(
        f"""
        WITH swept AS (
            SELECT id, number, kind, ids FROM changes
            WHERE number > $1 AND number < (SELECT max(number) FROM changes)
            ORDER BY number LIMIT {_PRUNED_AT_ONCE}
        ), dropped AS (
            DELETE FROM changes
            WHERE id = ANY(ARRAY(SELECT id FROM swept AS change WHERE {is_obsolete}))
        )
        SELECT coalesce(max(number), 0) FROM swept
        """,
        start,
    )
    await keyvalue.put(db, "changes pruned to", reached)
