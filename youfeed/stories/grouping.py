"""Feeds the change log's new entries to the grouper, in one process at a time.

The open stories are held in memory by the process that has the lock. What keeps the stories right
is not that lock, though, but the consumer's cursor and the stored revision: a process whose memory
is behind loads it again before it writes.
"""

import asyncio
import time
from contextlib import AsyncExitStack
from functools import partial

from youfeed import changes, log
from youfeed.db.database import Connection, Database
from youfeed.db.locks import Locks
from youfeed.errors import DatabaseUnavailable
from youfeed.stories.rules.grouper import Grouper
from youfeed.stories.store import grouping as store
from youfeed.stories.store import merges
from youfeed.stories.types import CONSUMER
from youfeed.threads import compute

_BATCH = 250
_REST_AFTER_FAILURE = 30
# A little more than it takes for a frozen process to lose its locks.
_PATIENCE = 30


class _OutOfDate(Exception):
    pass


class StoryGrouping:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._locks = Locks(db)
        self._lead: AsyncExitStack | None = None
        self._grouper: Grouper | None = None
        # The stored revision that the grouper stands for, if it surely does.
        self._revision: int | None = None
        self._resting_until = 0.0

    async def keep_up(self) -> None:
        """Group all that is waiting, unless another process has the lock. The lock is kept."""
        if time.monotonic() < self._resting_until or not await self._take_lead():
            return
        try:
            while await self._step():
                pass
        except DatabaseUnavailable:
            raise
        except Exception:
            log.bug("grouping_failed")
            self._resting_until = time.monotonic() + _REST_AFTER_FAILURE
            await self.close()

    async def catch_up(self) -> None:
        """Return once all that is stored by now is grouped, by this process or another."""
        end = await changes.present(self._db)
        reached, deadline = None, 0.0
        try:
            while True:
                await self.keep_up()
                cursor = await changes.cursor_of(self._db, CONSUMER)
                place = cursor, await merges.revision(self._db)
                queued = await changes.queued_for(self._db, CONSUMER, end)
                if (cursor >= end and queued is None) or time.monotonic() < self._resting_until:
                    return
                if place != reached:
                    reached, deadline = place, time.monotonic() + _PATIENCE
                elif time.monotonic() > deadline:
                    log.warning("grouping_stalled")
                    return
                await asyncio.sleep(0.1)
        finally:
            await self.close()

    async def close(self) -> None:
        """Free the memory, and leave the work to others."""
        lead, self._lead, self._grouper, self._revision = self._lead, None, None, None
        if lead:
            await lead.aclose()

    async def _take_lead(self) -> bool:
        if self._lead is None:
            async with AsyncExitStack() as stack:
                if await stack.enter_async_context(self._locks.attempt(CONSUMER)):
                    self._lead = stack.pop_all()
        return self._lead is not None

    async def _step(self) -> bool:
        try:
            return await changes.consume_entries(self._db, CONSUMER, self._group, _BATCH)
        except _OutOfDate:
            if self._grouper is not None:
                # Another process has been at work, so the lock may be that one's by now.
                await self.close()
                return False
            await self._load()
            return True
        except BaseException:
            self._grouper = None  # It may hold a batch that was not committed.
            raise

    async def _load(self) -> None:
        """Outside any transaction, as it can take seconds."""
        state = await store.state(self._db)
        grouper = Grouper(state.next_story_id)
        async for story, circle, profile in store.open_stories(self._db):
            grouper.restore(story, circle, profile)
        self._grouper, self._revision = grouper, state.revision

    async def _group(self, connection: Connection, added: list[int]) -> None:
        if not (headlines := await store.headlines(connection, added)):
            return
        grouper, revision = self._grouper, (await store.state(connection)).revision
        if grouper is None or revision != self._revision:
            raise _OutOfDate
        self._revision = None
        grouping = await compute(partial(grouper.group, headlines), is_heavy=len(headlines) > 10)
        for entry, problem in grouping.unread.items():
            log.warning("entry_left_alone", entry=entry, problem=problem)
        await store.save(
            connection, headlines, grouping, store.State(revision + 1, grouper.next_id)
        )
        self._revision = revision + 1
