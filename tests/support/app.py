"""The product inside the test's own process, on a real database."""

import asyncio
import inspect
import time

from youfeed.admin import actions
from youfeed.display import as_dict
from youfeed.feeds import listing
from youfeed.reading import following, subscriptions, timelines, types


class App:
    def __init__(self, services):
        self.services = services
        self.db = services.db

    async def add(self, source, user="admin", **options):
        """As the operator's command does it."""
        followed = await self.services.following.add(user, source, **options)
        await self.services.group_new_entries()
        return followed.feed.id

    async def import_(self, *sources, user="admin", **options):
        listed = following.read_import("\n".join(sources).encode(), "list")
        return await following.store_import(
            self.db, self.services.settings, user, listed, **options
        )

    async def poll(self, *ids, early=True):
        """Returns the outcomes."""
        results = []
        await self.services.poll_once(ids or None, early=early, report=results.append)
        return [result.outcome for result in results]

    async def move(self, feed, address):
        return (await actions.move(self.db, self.services.mover, str(feed), address)).feed

    async def feeds(self, user=None, **conditions):
        return list(
            map(as_dict, await subscriptions.followed(self.db, user, listing.Filter(**conditions)))
        )

    async def feed(self, feed_id=1):
        return as_dict(await listing.summary(self.db, feed_id))

    async def wait_of(self, feed_id=1):
        """Seconds until the feed's next poll."""
        return ((await self.feed(feed_id))["next_poll_at"] - self.db.now()).total_seconds()

    async def entries(self, **query):
        return list(
            map(as_dict, (await timelines.timeline(self.db, types.Query(**query), 10_000))[0])
        )

    async def titles(self, **query):
        return sorted(entry["title"] for entry in await self.entries(**query))

    async def watch_for(self, seconds):
        """As if the feeds had been polled all that time, and had not changed."""
        await self.let_pass(seconds)
        await self.db.execute("UPDATE poll_states SET last_success_at = now()")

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
              AND table_name !~ '^(feed_states|requests|counters)'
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
