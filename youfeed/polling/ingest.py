"""The way in for polls, pushes and `add` alike: compare with what is stored, then commit."""

from youfeed.db.database import Database
from youfeed.entries.compare import Comparer
from youfeed.entries.rules.identity import Changes
from youfeed.feeds import Feed
from youfeed.formats.feeds.document import Document
from youfeed.metrics import Metrics
from youfeed.polling.rules import intake
from youfeed.polling.rules.readings import coverage
from youfeed.polling.rules.results import history_of
from youfeed.polling.store.commits import Committer
from youfeed.polling.types import Outcome, Pushed, Reading, Updated


class Ingest:
    def __init__(self, db: Database, metrics: Metrics) -> None:
        self._db = db
        self._comparer = Comparer(db)
        self._committer = Committer(db)
        self._metrics = metrics

    async def compare(self, feed: Feed, reading: Reading) -> Changes | None:
        if not reading.documents and reading.parts is None:
            return None
        return await self._comparer.compare(
            feed.id,
            reading.documents,
            coverage(reading),
            feed.description.ambiguous,
            is_first=not feed.poll.revision,
            room=intake.room(feed, self._db.now()),
        )

    async def compare_push(self, feed: Feed, document: Document) -> Changes | None:
        """A push may hold only some entries, so it says nothing of those that it leaves out."""
        return await self._comparer.compare(
            feed.id,
            {None: document},
            lambda _: False,
            feed.description.ambiguous,
            is_first=False,
            room=intake.room(feed, self._db.now()),
        )

    async def commit(self, feed: Feed, outcome: Outcome, *, is_poll: bool = True) -> bool:
        """False if the feed is no longer as `feed` has it."""
        if not await self._committer.commit(
            feed, outcome, history_of(outcome) if is_poll else None
        ):
            return False
        if isinstance(outcome, Updated | Pushed):
            self._count(outcome, is_backlog=feed.poll.last_success_at is None)
        return True

    def _count(self, outcome: Updated | Pushed, *, is_backlog: bool) -> None:
        changes = outcome.news.changes
        self._metrics.count("pushes", isinstance(outcome, Pushed))
        self._metrics.count("entries:new", len(changes.new))
        self._metrics.count("entries:edited", sum(update.is_visible for update in changes.updates))
        for item in () if is_backlog else changes.new:
            if published_at := item.entry.published_at:
                self._metrics.observe("entry_delay", (outcome.at - published_at).total_seconds())
