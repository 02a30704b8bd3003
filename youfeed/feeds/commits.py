"""Writes outcomes: each its own columns and no others, whole or not at all, many to a statement."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from youfeed.db.batcher import Batcher
from youfeed.db.connector import Connection
from youfeed.db.counters import Metrics
from youfeed.db.database import Database, Pool, as_json, outlasting_outage
from youfeed.display import as_dict
from youfeed.entries import retention, storing
from youfeed.entries.identity import Changes
from youfeed.entries.storing import Comparer
from youfeed.feeds import intake
from youfeed.feeds.outcomes import (
    Answered,
    Deferred,
    Failed,
    News,
    NotModified,
    Outcome,
    Pushed,
    Updated,
    history_of,
)
from youfeed.feeds.readings import Reading, coverage
from youfeed.feeds.records import Described, describe
from youfeed.feeds.types import Feed, Health, Move, PastPoll
from youfeed.parsing.document import Document

POLLS_KEPT = 10
_LINGER = 0.02
# A commit of more entries goes by itself, so that other feeds' commits do not wait for it.
_MANY_ENTRIES = 300
_HEALTHY = as_dict(Health())


class _Commit(NamedTuple):
    # As it was when the outcome was decided.
    feed: Feed
    outcome: Outcome
    # What the feed's history is to say. Without it this counts as no poll.
    poll: PastPoll | None


class Committer:
    def __init__(self, db: Database) -> None:
        self._batchers = {
            kind: Batcher(partial(write, db.by_key), linger=_LINGER)
            for kind, write in (
                (NotModified, _write_states),
                (Failed, _write_states),
                (Deferred, _write_states),
                (Updated, _write_with_news),
                (Pushed, _write_with_news),
            )
        }
        self._large = Batcher(partial(_write_with_news, db.by_key), most=1)
        self._after_gap = Batcher(partial(_write_with_news, db.by_key), linger=_LINGER)

    async def commit(self, feed: Feed, outcome: Outcome, poll: PastPoll | None = None) -> bool:
        """False if somebody has changed the feed since it was read, or taken its lease.

        A feed without a lease is written all the same, and whoever holds the lease keeps it.
        """
        batcher = self._batchers[type(outcome)]
        if isinstance(outcome, Updated | Pushed):
            changes = outcome.news.changes
            if len(changes.new) + len(changes.updates) + len(changes.departed) > _MANY_ENTRIES:
                batcher = self._large
        elif isinstance(outcome, NotModified) and outcome.unwatched:
            batcher = self._after_gap
        try:
            return await outlasting_outage(batcher, _Commit(feed, outcome, poll))
        except storing.Vanished:
            return False


def _columns(outcome: Outcome) -> dict[str, object]:
    """All that an outcome writes to the feed's poll state."""
    match outcome:
        case NotModified():
            return _answered(outcome)
        case Updated():
            return _answered(outcome) | _after(outcome.news) | {"parts": outcome.parts}
        case Pushed():
            limited = {"reason": outcome.reason, "left_out_at": outcome.left_out_at}
            return as_dict(outcome.pace) | _after(outcome.news) | limited
        case Failed():
            return {
                **_polled(outcome),
                **as_dict(outcome.health),
                **as_dict(Move()),
                "due_at": outcome.due_at,
                "read_whole_at": outcome.read_whole_at,
            }
        case Deferred():
            return as_dict(outcome)


def _answered(outcome: Answered) -> dict[str, object]:
    return {
        **_polled(outcome),
        **_HEALTHY,
        **as_dict(outcome.pace),
        **as_dict(outcome.validators),
        **as_dict(outcome.move),
        "reason": outcome.reason,
        "left_out_at": outcome.left_out_at,
        "served_by": outcome.served_by,
        "last_success_at": outcome.at,
        "due_at": outcome.plan.due_at,
        "interval_seconds": outcome.plan.interval,
        "interval_basis": outcome.plan.basis,
    }


def _polled(outcome: Answered | Failed) -> dict[str, object]:
    return {
        "last_polled_at": outcome.at,
        "last_status": outcome.status,
        "crawl_delay": outcome.crawl_delay,
        "queued_until": None,
        "awaited_share": None,
        "waiting_since": None,
    }


def _after(news: News) -> dict[str, object]:
    return {
        "last_entry_at": news.last_entry_at,
        "intake": news.intake or None,
        "images_until": news.images_until,
    }


async def _write_states(db: Pool | Connection, commits: Sequence[_Commit]) -> list[bool]:
    """The outcomes are all of one kind."""
    columns = [_columns(commit.outcome) for commit in commits]
    records = [
        {name: value for name, value in own.items() if value is not None}
        | {"feed_id": feed.id, "revision": feed.poll.revision, "lease": feed.poll.lease}
        | (as_dict(poll) if poll else {})
        for own, (feed, _, poll) in zip(columns, commits, strict=True)
    ]
    won = {row[0] for row in await db.fetch(_statement(tuple(columns[0])), as_json(records))}
    return [position in won for position in range(1, len(commits) + 1)]


async def _write_with_news(db: Pool, commits: Sequence[_Commit]) -> list[bool]:
    async def write(connection: Connection) -> list[bool]:
        won = await _write_states(connection, commits)
        described, intakes, gaps = [], [], {}
        for (feed, outcome, _), has_won in zip(commits, won, strict=True):
            if has_won and isinstance(outcome, Answered) and outcome.unwatched:
                gaps[feed.id] = outcome.unwatched
            if has_won and isinstance(outcome, Updated | Pushed):
                news = outcome.news
                intakes += _intakes(feed, outcome.at, news.changes)
                if news.description:
                    described.append(Described(feed.id, news.description, news.source))
        if described:
            await describe(connection, described)
        if gaps:
            await retention.postpone_expiry(connection, gaps)
        await storing.write(connection, intakes)
        return won

    return await db.transaction(write)


def _intakes(feed: Feed, at: datetime, changes: Changes) -> list[storing.FeedChanges]:
    # A feed that was never read may have entries all the same, from a merge.
    is_first = not (feed.poll.last_success_at or feed.poll.last_entry_at)
    if not (left_out_at := feed.poll.left_out_at):
        return [storing.FeedChanges(feed.id, at, changes, is_first)]
    # What may have been left out before is no news by now, and comes in as a first read does.
    late, recent = Changes(ambiguous=changes.ambiguous), replace(changes, new=[])
    for item in changes.new:
        is_news = left_out_at < (item.keys.dated_at or left_out_at) <= at
        (recent if is_news else late).new.append(item)
    return [
        storing.FeedChanges(feed.id, at, late, True),
        storing.FeedChanges(feed.id, at, recent, False),
    ]


@cache
def _statement(columns: tuple[str, ...]) -> str:
    return f"""
    WITH given AS MATERIALIZED (
        SELECT * FROM jsonb_array_elements($1) WITH ORDINALITY AS items (item, position),
        jsonb_to_record(item) AS poll (outcome text, new_entries int, edited_entries int),
        jsonb_populate_record(NULL::poll_states, item) AS state
        ORDER BY feed_id
    ), won AS (
        UPDATE poll_states p SET {", ".join(f"{column} = given.{column}" for column in columns)},
            revision = p.revision + 1,
            polls = p.polls + (outcome IS NOT NULL)::int,
            lease = nullif(p.lease, given.lease),
            lease_until = CASE WHEN given.lease IS NULL THEN p.lease_until END
        FROM given
        WHERE p.feed_id = given.feed_id AND p.revision = given.revision
          AND (given.lease IS NULL OR p.lease = given.lease)
        RETURNING position, p.feed_id, p.polls, p.last_polled_at, p.last_status,
                  outcome, new_entries, edited_entries
    ), history AS (
        INSERT INTO polls
        SELECT feed_id, polls % {POLLS_KEPT}, last_polled_at, outcome, last_status,
               new_entries, edited_entries
        FROM won WHERE outcome IS NOT NULL
        ON CONFLICT (feed_id, slot) DO UPDATE
        SET (polled_at, outcome, status, new_entries, edited_entries) = (
            excluded.polled_at, excluded.outcome, excluded.status,
            excluded.new_entries, excluded.edited_entries
        )
    )
    SELECT position FROM won
    """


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
