"""Gives a feed a new address, merging it into the feed that is there already."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial

from youfeed import changes, entries
from youfeed.db import keyvalue
from youfeed.db.database import Connection, Database
from youfeed.feeds.rules import privacy
from youfeed.feeds.store.adjusting import FORGET_RESPONSE, RESTART, REVISE, replan
from youfeed.feeds.store.catalogue import carry_listing, list_if_discovered
from youfeed.feeds.store.holds import show_holds_on
from youfeed.feeds.store.rows import FEED_AT, by_ids, lock, lock_one
from youfeed.feeds.types import Feed
from youfeed.formats.links import feed_address
from youfeed.urls import Url

_TRACKERS_DROPPED = "trackers dropped"
_NEVER = datetime.min.replace(tzinfo=UTC)

# Carries another feature's rows from a feed to its survivor, in the merge's transaction and
# before the entries are merged.
MergeHook = Callable[[Connection, int, int], Awaitable[object]]


class Mover:
    """`move` and `follow_redirect` return the feed's id from then on."""

    def __init__(self, db: Database, on_merge: Sequence[MergeHook]) -> None:
        self._db = db
        self._on_merge = on_merge

    async def move(self, feed_id: int, url: Url) -> int:
        """An operator's move, to an address that is yet to be tried."""
        url = feed_address(url)

        async def apply(connection: Connection) -> int:
            feed, other = await _lock_both(connection, feed_id, url)
            survivor = await self._move(connection, feed, other, url)
            await connection.execute(
                f"""
                UPDATE poll_states SET {RESTART}, {FORGET_RESPONSE}, {REVISE}
                WHERE feed_id = $1 AND (feed_id = $2 OR state <> 'active')
                """,
                survivor,
                feed.id,
            )
            return survivor

        return await self._db.transaction(apply)

    async def follow_redirect(self, feed_id: int, old_url: str, url: Url) -> int:
        """A site's move. It is void if the feed has left `old_url` meanwhile.

        It waits while it would show a private feed's entries to the readers of a public address.
        """
        url = feed_address(url)

        async def apply(connection: Connection) -> int:
            feed, other = await _lock_both(connection, feed_id, url)
            if feed.url != old_url or await _would_disclose(connection, feed, url):
                return feed.id
            return await self._move(connection, feed, other, url)

        return await self._db.transaction(apply)

    async def point_at(self, url: Url, old_urls: Sequence[Url]) -> None:
        """Have addresses that redirect for good name the feed at `url`, merging any of theirs."""
        url = feed_address(url)
        for old in (old for old in map(feed_address, old_urls) if old != url):
            if feed_id := await self._db.value("SELECT id FROM feeds WHERE url = $1", old.full):
                await self.follow_redirect(feed_id, old.full, url)
            else:
                await self._db.execute(
                    """
                    INSERT INTO old_urls SELECT $1, id FROM feeds WHERE url = $2
                    ON CONFLICT (url) DO UPDATE SET feed_id = excluded.feed_id
                    """,
                    old.full,
                    url.full,
                )

    async def drop_trackers(self) -> None:
        """Make one feed of those that an earlier version told apart by tracking parameters."""
        if await keyvalue.get(self._db, _TRACKERS_DROPPED):
            return
        twins: dict[Url, list[str]] = {}
        for [stored] in await self._db.fetch("SELECT url FROM feeds WHERE url LIKE '%?%'"):
            if (plain := feed_address(url := Url.parse(stored))) != url:
                twins.setdefault(plain, []).append(stored)
        for plain, addresses in twins.items():
            await self._db.transaction(partial(self._unite, url=plain, addresses=addresses))
        await keyvalue.put(self._db, _TRACKERS_DROPPED, True)

    async def _unite(self, connection: Connection, url: Url, addresses: list[str]) -> None:
        ids = await connection.fetchval(
            f"""
            SELECT ARRAY(SELECT id FROM feeds WHERE url = ANY($2)) || {FEED_AT.format(url="$1")}
            """,
            url.full,
            addresses,
        )
        present = await lock(connection, list(filter(None, ids)))
        twins = await by_ids(connection, list(present.values()))
        # The site's latest word stands, be it a refusal.
        survivor = max(twins, key=lambda f: (f.poll.last_polled_at or _NEVER, -f.id), default=None)
        if not survivor:
            return
        # Where the plain address has moved on, the feed's address is the one that it moved to.
        home = next((Url.parse(feed.url) for feed in twins if feed.url not in addresses), url)
        for feed in twins:
            if feed is not survivor:
                await self._move(connection, feed, survivor, Url.parse(survivor.url))
        if survivor.url != home.full:
            await self._move(connection, survivor, None, home)

    async def _move(self, connection: Connection, feed: Feed, other: Feed | None, url: Url) -> int:
        stays_public = privacy.stays_public(Url.parse(feed.url), url)
        await carry_listing(connection, feed.id, (other or feed).id, stays_public=stays_public)
        if other:
            for hook in self._on_merge:
                await hook(connection, feed.id, other.id)
            await _merge(connection, feed, other)
        else:
            await _rename(connection, feed.id, url)
        survivor = (other or feed).id
        if feed.url != url.full:
            await connection.execute(
                "INSERT INTO old_urls VALUES ($1, $2) ON CONFLICT (url) DO UPDATE SET feed_id = $2",
                feed.url,
                survivor,
            )
            await changes.record(connection, changes.Kind.FEED_CHANGED, sorted({feed.id, survivor}))
        return survivor


async def _lock_both(connection: Connection, feed_id: int, url: Url) -> tuple[Feed, Feed | None]:
    """The feed, and the other one at `url` if there is one."""
    at_url = await connection.fetchval(f"SELECT {FEED_AT.format(url='$1')}", url.full)
    present = await lock(connection, [feed_id, at_url or feed_id])
    feeds = {feed.id: feed for feed in await by_ids(connection, list(present.values()))}
    feed = feeds.pop(present.get(feed_id) or await lock_one(connection, feed_id))
    return feed, next(iter(feeds.values()), None)


async def _would_disclose(connection: Connection, feed: Feed, url: Url) -> bool:
    if not privacy.loses_its_secret(Url.parse(feed.url), url):
        return False
    # Once the feed has been read there, only the entries that have left it are its own.
    was_read_there = feed.poll.move.moving_to == url.full
    return bool(
        await connection.fetchval(
            """
            SELECT NOT listed AND EXISTS (
                SELECT FROM entries WHERE feed_id = $1 AND (missing_since IS NOT NULL OR NOT $2)
            )
            FROM feeds WHERE id = $1
            """,
            feed.id,
            was_read_there or feed.source is not None,
        )
    )


async def _rename(connection: Connection, feed_id: int, url: Url) -> None:
    await connection.execute("DELETE FROM old_urls WHERE url = $1", url.full)
    await connection.execute(
        "UPDATE feeds SET url = $2, host = $3, source = NULL WHERE id = $1",
        feed_id,
        url.full,
        url.host,
    )
    # Without its lease, a poll of the old address that is under way cannot commit.
    await connection.execute(
        f"""
        UPDATE poll_states SET {REVISE}, lease = NULL, lease_until = NULL, queued_until = NULL,
            moving_to = NULL, move_sightings = 0,
            held_until = NULL, hold_cause = NULL, hold_reason = NULL
        WHERE feed_id = $1
        """,
        feed_id,
    )
    await show_holds_on(connection, [feed_id])
    await list_if_discovered(connection, [url.full])


async def _merge(connection: Connection, feed: Feed, survivor: Feed) -> None:
    await entries.merge(connection, feed.id, survivor.id)
    for statement in (
        # Where both have a value, the survivor's stands.
        """
        UPDATE feeds SET title = coalesce(feeds.title, old.title),
            own_title = coalesce(feeds.own_title, old.own_title),
            page_icon_url = coalesce(feeds.page_icon_url, old.page_icon_url),
            own_interval = coalesce(feeds.own_interval, old.own_interval),
            user_agent = coalesce(feeds.user_agent, old.user_agent),
            ambiguous = feeds.ambiguous || old.ambiguous
        FROM feeds AS old WHERE old.id = $1 AND feeds.id = $2
        """,
        # The old feed has just been read at this address, so whatever stopped it there is over.
        """
        UPDATE poll_states SET (state, cause, reason, failures, refusals, throttled_since, due_at)
                             = ('active', NULL, NULL, 0, 0, NULL, old.due_at)
        FROM poll_states AS old
        WHERE old.feed_id = $1 AND poll_states.feed_id = $2 AND poll_states.state <> 'active'
          AND old.moving_to = (SELECT url FROM feeds WHERE id = $2)
        """,
        # A feed that was only listed until now must not be fetched again at once.
        f"""
        UPDATE poll_states SET {REVISE}, body_hash = NULL,
            last_entry_at = greatest(poll_states.last_entry_at, old.last_entry_at),
            due_at = CASE WHEN poll_states.polls = 0 AND old.last_success_at IS NOT NULL
                          THEN greatest(poll_states.due_at, old.due_at) ELSE poll_states.due_at END
        FROM poll_states AS old WHERE old.feed_id = $1 AND poll_states.feed_id = $2
        """,
        "UPDATE old_urls SET feed_id = $2 WHERE feed_id = $1",
        "UPDATE old_ids SET feed_id = $2 WHERE feed_id = $1",
        "INSERT INTO old_ids VALUES ($1, $2)",
    ):
        await connection.execute(statement, feed.id, survivor.id)
    if feed.own_interval and not survivor.own_interval:
        await replan(connection, survivor.id, feed.own_interval)
    await connection.execute("DELETE FROM polls WHERE feed_id = $1", feed.id)
    await connection.execute("DELETE FROM feeds WHERE id = $1", feed.id)
