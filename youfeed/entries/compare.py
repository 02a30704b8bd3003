"""Compares documents with what is stored, cleaning only the items that are new or changed."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from youfeed.db.batcher import Batcher
from youfeed.db.database import Database, outlasting_outage
from youfeed.entries.rules.identity import Changes, Fresh, Stored, doubtful, reconcile
from youfeed.entries.store import comparing, takedowns
from youfeed.entries.store.comparing import Search
from youfeed.formats.feeds.document import Document
from youfeed.formats.feeds.raw import Item
from youfeed.threads import compute

_LIGHT_ITEMS = 150
_UNDATED = datetime.min.replace(tzinfo=UTC)

# By fingerprint, each with the key of its document.
_Items = dict[int, tuple[int | None, Document, Item]]


class Comparer:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._listed = Batcher(partial(comparing.listed, db))
        self._departed = Batcher(partial(comparing.departed, db))
        self._allowed = Batcher(partial(takedowns.allowed, db))

    async def compare(
        self,
        feed_id: int,
        documents: Mapping[int | None, Document],
        is_covered: Callable[[Stored], bool],
        ambiguous: Sequence[int],
        *,
        is_first: bool,
        room: int | None = None,
    ) -> Changes | None:
        """None if nothing has changed. With `is_first` the feed has never had an entry.

        Of new items, the newest are taken for which there is `room`.
        """
        listed = [] if is_first else await outlasting_outage(self._listed, feed_id)
        items = {
            item.fingerprint ^ (part or 0): (part, document, item)
            for part, document in documents.items()
            for item in document.raw.items
        }
        unchanged = [entry for entry in listed if entry.fingerprint in items]
        others = [entry for entry in listed if entry.fingerprint not in items]
        for entry in unchanged:
            items.pop(entry.fingerprint, None)
        if not items and not any(map(is_covered, others)):
            return None
        unknown = len(items)
        # Cleaning is the dear part. Each entry that no item accounts for may be one's old wording.
        if room is not None and unknown > (most := room + len(others)):
            items = await compute(partial(_newest, items, most), is_heavy=True) if most else {}

        def clean() -> list[Fresh]:
            return [
                Fresh.of(fingerprint, entry, part)
                for fingerprint, (part, document, item) in items.items()
                if (entry := document.clean(item))
            ]

        is_heavy = len(items) > _LIGHT_ITEMS
        fresh = await compute(clean, is_heavy=is_heavy)
        if fresh:
            fresh = await outlasting_outage(self._allowed, (feed_id, fresh))
        if fresh and not is_first:
            search = _search(feed_id, fresh, set(ambiguous))
            others += await outlasting_outage(self._departed, search)
            if ids := doubtful(fresh, others):
                others = await outlasting_outage(comparing.with_wording, self._db, others, ids)
        changes = await compute(
            lambda: reconcile(fresh, unchanged, others, ambiguous, is_covered), is_heavy=is_heavy
        )
        changes.has_left_out = len(items) < unknown
        if room is not None and len(changes.new) > room:
            changes.new.sort(key=lambda item: item.keys.dated_at or _UNDATED, reverse=True)
            changes.new, changes.has_left_out = changes.new[:room], True
        has_news = changes.has_left_out or changes.new or changes.updates or changes.departed
        return changes if has_news or set(changes.ambiguous) != set(ambiguous) else None


def _newest(items: _Items, most: int) -> _Items:
    """In the order that they had, which also decides among the undated."""

    def date(fingerprint: int) -> datetime:
        _, document, item = items[fingerprint]
        return document.published_at(item.read()) or _UNDATED

    newest = set(sorted(items, key=date, reverse=True)[:most])
    return {fingerprint: item for fingerprint, item in items.items() if fingerprint in newest}


def _search(feed_id: int, fresh: list[Fresh], ambiguous: set[int]) -> Search:
    def telling(key: int | None) -> list[int]:
        return [] if key is None or key in ambiguous else [key]

    keys = [item.keys for item in fresh]
    return Search(
        feed_id,
        {
            "guid_key": [key for k in keys for key in telling(k.guid_key)],
            "link_key": [key for k in keys for key in telling(k.link_key)],
            "title_key": list({key for k in keys for key in telling(k.title_key)}),
        },
    )
