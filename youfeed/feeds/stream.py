"""The change stream: the log, with its entries and feeds as they are now."""

from dataclasses import dataclass

from youfeed import display
from youfeed.db.database import Database
from youfeed.entries import changes, entry
from youfeed.entries.changes import ChangeKind, Cursor
from youfeed.entries.entry import Entry
from youfeed.errors import UsageError
from youfeed.feeds.listing import changed
from youfeed.feeds.types import ChangedFeed
from youfeed.stories import progress

CURSOR_KIND = b"ch"


@dataclass(frozen=True)
class StreamPage:
    cursor: Cursor
    entries: list[Entry]
    deleted: list[int]
    feeds: list[ChangedFeed]

    def __len__(self) -> int:
        return len(self.entries) + len(self.deleted) + len(self.feeds)

    def document(self) -> dict[str, object]:
        """As the API and webhooks give it."""
        return {
            "entries": self.entries,
            "deleted": self.deleted,
            "feeds": self.feeds,
            "next_cursor": as_text(self.cursor),
        }


def as_text(cursor: Cursor) -> str:
    return display.pack(CURSOR_KIND, *cursor)


async def read(db: Database, cursor: Cursor, limit: int, *, grouping: bool = True) -> StreamPage:
    """A page is short of `limit` only at the end of the stream.

    Without `grouping`, an entry does not come again just because it got or changed its story.
    """
    if cursor > (end := await progress.grouped_present(db)):
        raise UsageError(
            "The cursor is ahead of this database, as after a restore: start again without one."
        )
    kinds = [ChangeKind.ADDED, ChangeKind.EDITED, *([ChangeKind.GROUPED] if grouping else [])]
    shown: dict[int, Entry] = {}
    deleted: list[int] = []
    feeds: dict[int, ChangedFeed] = {}
    while cursor < end and (room := limit - len(shown) - len(deleted) - len(feeds)):
        batch, cursor = await changes.read(db.by_key, cursor, end, room)
        stored = [change for change in batch if change.kind in kinds]
        shown |= {
            entry.id: entry for entry in await entry.changed_entries(db, stored, once=grouping)
        }
        deleted += [i for change in batch if change.kind is ChangeKind.DELETED for i in change.ids]
        if ids := [
            i for change in batch if change.kind is ChangeKind.FEED_CHANGED for i in change.ids
        ]:
            feeds |= {feed.id: feed for feed in await changed(db, ids)}
    return StreamPage(cursor, list(shown.values()), deleted, list(feeds.values()))
