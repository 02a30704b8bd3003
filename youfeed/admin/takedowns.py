"""Withdrawing one article from every feed, and letting it back."""

from dataclasses import dataclass

from youfeed import entries, feeds
from youfeed.db.database import Connection, Database
from youfeed.display import printable
from youfeed.errors import NotFound
from youfeed.urls import readings


@dataclass(frozen=True)
class TakenDown:
    url: str
    deleted_entries: int


@dataclass(frozen=True)
class Undone:
    url: str
    # Those that listed the article. It comes back with the next poll of each that still does.
    feeds: int


async def take_down(db: Database, address: str) -> TakenDown:
    """It also keeps out an article that no feed has listed yet."""
    url = _article(address)
    return TakenDown(url, await entries.take_down(db, url))


async def undo(db: Database, address: str) -> Undone:
    url = _article(address)

    async def lift(connection: Connection) -> Undone:
        if (feed_ids := await entries.lift_takedown(connection, url)) is None:
            raise NotFound(f"{url} is not taken down: `youfeed takedown` lists what is.")
        # A feed that has not changed since would answer 304, and the article would stay out.
        await feeds.read_again(connection, feed_ids)
        return Undone(url, len(feed_ids))

    return await db.transaction(lift)


def _article(address: str) -> str:
    _, hash_sign, fragment = address.strip().partition("#")
    return f"{readings(address)[0]}{hash_sign}{printable(fragment)}"
