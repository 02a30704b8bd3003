"""Named readers of the change log, each with a stored cursor."""

from collections.abc import Awaitable, Callable

from youfeed.changes.store import log
from youfeed.changes.types import Change, Cursor, Lag
from youfeed.db.database import Connection, Database

Work = Callable[[Connection, list[Change]], Awaitable[object]]


async def register(db: Database, name: str) -> None:
    """A new consumer starts from the present. One that is known keeps its cursor."""
    await db.execute(
        "INSERT INTO consumers VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        name,
        *await log.present(db),
    )


async def cursor_of(db: Database, name: str) -> Cursor:
    [row] = await db.by_key.fetch('SELECT number, "offset" FROM consumers WHERE name = $1', name)
    return Cursor(*row)


async def consume(
    db: Database,
    name: str,
    work: Work,
    most_ids: int = 500,
    *,
    after: str | None = None,
    older_than: float = 0,
) -> bool:
    """Give `work` the consumer's next changes, and advance its cursor in the same transaction.

    So what `work` writes on that connection is done exactly once. Returns false if there was
    nothing to do, or if another process is working for this consumer. With `after`, it is given
    only the rows that this other consumer has done, and with `older_than` only those that are
    so many seconds old.
    """
    end = Cursor((await cursor_of(db, after)).number) if after else await log.present(db)
    if older_than:
        end = min(end, await log.as_it_was(db, older_than))

    async def step(connection: Connection) -> bool:
        row = await connection.fetchrow(
            """
            SELECT number, "offset" FROM consumers WHERE name = $1 AND number < $2
            FOR UPDATE SKIP LOCKED
            """,
            name,
            end.number,
        )
        if row is None:
            return False
        batch = await log.read(connection, Cursor(*row), end, most_ids)
        await work(connection, batch.changes)
        await connection.execute(
            'UPDATE consumers SET number = $2, "offset" = $3 WHERE name = $1',
            name,
            *batch.next_cursor,
        )
        return True

    return await db.by_key.transaction(step)


async def skip(db: Database, name: str, end: Cursor) -> None:
    """Advance a consumer that has no use for the rows before `end`."""
    await db.by_key.execute(
        'UPDATE consumers SET number = $2, "offset" = $3 WHERE name = $1 AND number < $2',
        name,
        *end,
    )


async def lags(db: Database) -> list[Lag]:
    rows = await db.by_key.fetch(
        """
        SELECT name, coalesce(extract(epoch FROM now() - (
            SELECT at FROM changes WHERE number >= consumers.number ORDER BY number LIMIT 1
        )), 0)::float8
        FROM consumers ORDER BY name
        """
    )
    return [Lag(*row) for row in rows]
