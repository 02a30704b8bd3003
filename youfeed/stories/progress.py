"""How far the grouper has come in the change log."""

import asyncio

from youfeed import changes
from youfeed.changes import Cursor
from youfeed.db import locks
from youfeed.db.database import Database
from youfeed.stories.types import CONSUMER

_LONGEST_WAIT = 2


async def lag(db: Database) -> float:
    """For how many seconds the oldest change has waited."""
    await changes.present(db)
    return round(dict(await changes.lags(db))[CONSUMER], 1)


async def grouped_present(db: Database) -> Cursor:
    """As `changes.present`, once a grouper that is keeping up has done all before it.

    So the change stream tells of a new entry once, with its story, and not first without.
    """
    reached = await _reach(db, await changes.present(db))
    if reached:
        # The rows in which the grouper told of those entries have yet to be passed.
        reached = await _reach(db, await changes.present(db))
    return reached or await changes.present(db)


async def _reach(db: Database, end: Cursor) -> Cursor | None:
    """The grouper's place when it is past `end`, or None if that is not worth waiting for."""
    while (cursor := await changes.cursor_of(db, CONSUMER)) < end:
        if not await locks.is_held(db, CONSUMER) or await lag(db) > _LONGEST_WAIT:
            return None
        await asyncio.sleep(0.1)
    return Cursor(cursor.number)
