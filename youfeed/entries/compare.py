"""Compares documents with what is stored, cleaning only the items that are new or changed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from youfeed.db.batcher import Batcher
from youfeed.db.database import Database, outlasting_outage
from youfeed.entries.rules.identity import Changes, Fresh, Stored, doubtful, reconcile
from youfeed.entries.store import comparing, takedowns
from youfeed.entries.store.comparing import Search
from youfeed.formats.feeds.document import Document
from youfeed.threads import compute

_LIGHT_ITEMS = 150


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
    ) -> Changes | None:
        """None if nothing has changed. With `is_first` the feed has never had an entry."""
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
        has_news = changes.new or changes.updates or changes.departed
        return changes if has_news or set(changes.ambiguous) != set(ambiguous) else None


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
