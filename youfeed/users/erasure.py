"""All that is held about a user: giving it to them, and deleting it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from youfeed import entries, feeds, fetch
from youfeed.db import keyvalue
from youfeed.db.database import Connection, Database
from youfeed.errors import NotFound
from youfeed.formats.links import feed_address
from youfeed.urls import Url, readings
from youfeed.users.store import state, subscriptions, traces
from youfeed.users.types import Followed


class Holding(NamedTuple):
    """What one feature keeps about users. Both functions take a connection and the user."""

    # Its part of the user's document, under keys of its own.
    export: Callable[[Connection, str], Awaitable[Mapping[str, Any]]]
    # In the erasure's one transaction.
    erase: Callable[[Connection, str], Awaitable[object]]


class UserData:
    def __init__(self, db: Database, holdings: Sequence[Holding]) -> None:
        self._db = db
        self._holdings = [*holdings, Holding(_export_results, keyvalue.delete_owned)]

    async def export(self, user: str) -> dict[str, Any]:
        document = {"user": user, **await state.state_of(self._db, user)}

        async def gather(connection: Connection) -> None:
            document.update(await traces.export(connection, user))
            for holding in self._holdings:
                document.update(await holding.export(connection, user))

        await self._db.run(gather)
        return document

    async def holds_any(self, user: str) -> bool:
        return any(held for key, held in (await self.export(user)).items() if key != "user")

    async def erase(self, user: str) -> None:
        """With the unlisted feeds that were the user's alone, and those feeds' entries."""

        async def erase(connection: Connection) -> None:
            private = await feeds.lock_unlisted(
                connection, await traces.feeds_known_to(connection, user)
            )
            left = await entries.leave_audiences(connection, user)
            await state.delete_state(connection, user)
            for holding in self._holdings:
                await holding.erase(connection, user)
            typed = [*await traces.delete(connection, user), *map(Url.parse, left)]
            await _forget(connection, private, typed, self._db.now())

        await self._db.transaction(erase)


async def erasably(
    db: Database, user: str, source: str, follow: Callable[[], Awaitable[Followed]]
) -> Followed:
    """Follow what a user typed, so that erasing the user leaves nothing of it, even meanwhile."""
    url, followed = feed_address(readings(source)[0]), None
    attempt = await traces.begin_attempt(db, user, url)
    try:
        followed = await follow()
    finally:
        is_public = followed is not None and followed.feed.listed and url.is_home_page
        if not await traces.end_attempt(db, attempt, keep=not is_public):
            await _undo(db, user, url, [followed.feed.id] if followed else [])
            raise NotFound("The user was deleted while this request was under way.") from None
    return followed


async def expire_traces(db: Database) -> None:
    """A typed address is needed for as long as the request log may hold it."""
    await traces.expire_attempts(db, db.now() - fetch.LOG_KEPT - timedelta(days=1))


async def _undo(db: Database, user: str, typed: Url, feed_ids: list[int]) -> None:
    async def undo(connection: Connection) -> None:
        private = await feeds.lock_unlisted(connection, feed_ids)
        for feed_id in feed_ids:
            await subscriptions.unsubscribe(connection, user, feed_id)
        await traces.forget_former(connection, user, private)
        await _forget(connection, private, [typed], db.now())

    await db.transaction(undo)


async def _forget(
    connection: Connection, private: Sequence[int], typed: Sequence[Url], now: datetime
) -> None:
    erased = await feeds.erase(connection, await traces.unwanted(connection, private), now)
    own = {*typed, *erased}
    # An app may have looked at a members' page without saying for whom.
    own.update(url for url in await fetch.what_led_to(connection, erased) if not url.is_home_page)
    # An address at which others still follow a feed is theirs as well.
    secret = await feeds.unknown_addresses(connection, list(own))
    requested = map(Url.parse, await fetch.erase_logged_paths(connection, secret))
    gone = await feeds.unknown_addresses(connection, list({*secret, *requested}))
    await keyvalue.delete_mentioning(
        connection, [url.authority + url.target for url in gone if url.target != "/"]
    )


async def _export_results(connection: Connection, user: str) -> dict[str, Any]:
    return {"background_results": await keyvalue.owned(connection, user)}
