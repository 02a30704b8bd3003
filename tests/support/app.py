"""The product inside the test's own process, on a real database."""

import asyncio
import inspect
import time

from youfeed.feeds.store import records as feeds
from youfeed.polling.rounds import poll_round
from youfeed.users import following as follow
from youfeed.users import lists
from youfeed.users.store import timelines


class App:
    def __init__(self, context):
        self.context = context
        self.db = context.db

    async def add(self, source, user="admin", **options):
        return (await follow.follow(self.context, user, source, **options)).feed.id

    async def import_(self, *sources, user="admin"):
        listed = lists.read("\n".join(sources).encode(), "list")
        return await lists.store(self.db, self.context.settings, user, listed)

    async def poll(self, *ids, early=True):
        """Returns the outcomes."""
        results = []
        await poll_round(self.context, ids or None, early=early, report=results.append)
        return [result.outcome for result in results]

    async def feeds(self, **conditions):
        return await feeds.listing(self.db, feeds.Filter(**conditions))

    async def feed(self, feed_id=1):
        return await feeds.describe(self.db, feed_id)

    async def wait_of(self, feed_id=1):
        """Seconds until the feed's next poll."""
        return ((await self.feed(feed_id))["next_poll_at"] - self.db.now()).total_seconds()

    async def entries(self, **query):
        return (await timelines.page(self.db, timelines.Query(**query), 10_000))[0]

    async def titles(self, **query):
        return sorted(entry["title"] for entry in await self.entries(**query))

    async def let_pass(self, seconds):
        """Moves every stored time back, which is as if the clock had gone forward."""
        columns = await self.db.fetch(
            """
            SELECT table_name, string_agg(format(
                '%1$I = CASE WHEN %1$I < ''9000-01-01'' THEN %1$I - make_interval(secs => $1)'
                ' ELSE %1$I END', column_name), ', ')
            FROM information_schema.columns
            WHERE table_schema = 'public' AND data_type = 'timestamp with time zone'
              AND is_generated = 'NEVER' AND column_name <> 'dated_at'
              AND table_name !~ '^(feed_states|requests|tallies)'
            GROUP BY table_name
            """
        )
        for table, assignments in columns:
            await self.db.execute(f"UPDATE {table} SET {assignments}", seconds)


async def eventually(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.05)
