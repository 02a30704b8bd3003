"""Withdrawing one article from every feed, and letting it back."""

from dataclasses import dataclass

from youfeed import entries, feeds
from youfeed.admin.store import overviews, record
from youfeed.admin.types import WITHOUT_NOTE, Action, Operator
from youfeed.db.database import Connection, Database
from youfeed.display import count, printable
from youfeed.errors import NotFound
from youfeed.urls import Url, readings

_MOST_NAMED = 5


@dataclass(frozen=True)
class TakenDown:
    url: str
    deleted_entries: int

    @property
    def sentence(self) -> str:
        if not self.deleted_entries:
            return (
                f"No entry links to {self.url}, so nothing was deleted. It is kept out from now on."
            )
        return (
            f"{self.url} is taken down: {count(self.deleted_entries, 'entry', 'entries')} deleted."
        )


@dataclass(frozen=True)
class Undone:
    url: str
    # Those that listed the article. It comes back with the next poll of each that still does.
    feeds: int


@dataclass(frozen=True)
class Preview:
    url: str
    entries: int
    headlines: list[str]
    # If no entry has that link: the id, link and title of some that may have been meant.
    near: list[tuple[int, str, str | None]]


async def preview(db: Database, address: str) -> Preview:
    """What `take_down` would do now."""
    url = _article(address)
    if ids := await entries.copies_of(db, url):
        return Preview(url, len(ids), await overviews.headlines_of(db, ids, _MOST_NAMED), [])
    return Preview(url, 0, [], await overviews.links_like(db, Url.parse(url), _MOST_NAMED))


async def take_down(db: Database, address: str, by: Operator = WITHOUT_NOTE) -> TakenDown:
    """It also keeps out an article that no feed has listed yet."""
    url = _article(address)
    deleted = await entries.take_down(db, url)
    detail = f"{url}: {count(deleted, 'entry', 'entries')} deleted"
    await record.add(db, by, Action.TAKEDOWN, detail, Url.parse(url).host)
    return TakenDown(url, deleted)


async def undo(db: Database, address: str, by: Operator = WITHOUT_NOTE) -> Undone:
    url = _article(address)

    async def lift(connection: Connection) -> Undone:
        if (feed_ids := await entries.lift_takedown(connection, url)) is None:
            raise NotFound(f"{url} is not taken down.").with_hint(
                "`youfeed takedown` lists what is."
            )
        # A feed that has not changed since would answer 304, and the article would stay out.
        await feeds.read_again(connection, feed_ids)
        await record.add(connection, by, Action.UNDO_TAKEDOWN, url, Url.parse(url).host)
        return Undone(url, len(feed_ids))

    return await db.transaction(lift)


def _article(address: str) -> str:
    _, hash_sign, fragment = address.strip().partition("#")
    return f"{readings(address)[0]}{hash_sign}{printable(fragment)}"
