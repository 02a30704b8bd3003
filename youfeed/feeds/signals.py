"""Heeds what a feed signals: in its X-Robots-Tag header, and in its document."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from youfeed.db.connector import Connection
from youfeed.db.database import Database
from youfeed.entries import changes, deletion, wishes
from youfeed.feeds import records
from youfeed.feeds.readings import Reading
from youfeed.feeds.types import FORBIDS_LISTING, Feed, PollState
from youfeed.fetch.types import Response
from youfeed.parsing.signals import NO_LISTING, Limits, combined, read_signals

# Deletes another feature's copies of what these entries have lost.
WithdrawalHook = Callable[[Database, Sequence[int]], Awaitable[object]]


class Signals:
    def __init__(self, db: Database, token: str, on_withdrawal: WithdrawalHook) -> None:
        self._db = db
        self._token = token
        self._on_withdrawal = on_withdrawal

    def known(self, feed: Feed, response: Response) -> PollState:
        """The feed's state, without the hash of a body that is to be read for a lifted signal."""
        poll = feed.poll
        if feed.signals and not poll.parts and _lifts(self._in_header(response), feed):
            return replace(poll, validators=replace(poll.validators, body_hash=None))
        return poll

    async def heed(self, feed: Feed, reading: Reading) -> bool:
        """Before the reading is stored. Returns whether the feed allows more than it did."""
        signals = self._after(feed, reading)
        if signals == feed.signals:
            return False
        # First, as nothing would take it up again after a crash once the signals are stored.
        trimmed = await self._trim(feed, signals)
        await self._db.transaction(partial(_store, feed=feed, signals=signals))
        if feed.poll.revision and Limits.of(feed.signals).allow_more_than(Limits.of(signals)):
            await deletion.wait_for_writers(self._db)
            await self._on_withdrawal(self._db, trimmed + await self._trim(feed, signals))
        return _lifts(signals, feed)

    def _after(self, feed: Feed, reading: Reading) -> tuple[str, ...]:
        found = [*self._in_header(reading.response)]
        if reading.response.status == 304:
            found += feed.signals  # It need not repeat the headers, so it lifts nothing.
        for part in (reading.parts or {}).values():
            found += part.get("signals", ())
        if document := reading.documents.get(None):
            found += document.raw.signals
        if not (document and document.raw.complete):
            found += [signal for signal in feed.signals if signal in NO_LISTING]
        return combined(found)

    def _in_header(self, response: Response) -> tuple[str, ...]:
        return read_signals(response.robots_tags, self._token)

    async def _trim(self, feed: Feed, signals: Sequence[str]) -> list[int]:
        limits = Limits.of(signals)
        over = await wishes.over_limits(self._db, feed.id, limits)
        return await wishes.withdraw(self._db, over, limits)


def _lifts(signals: Sequence[str], feed: Feed) -> bool:
    return Limits.of(signals).allow_more_than(Limits.of(feed.signals))


async def _store(connection: Connection, feed: Feed, signals: Sequence[str]) -> None:
    """A feed that leaves the catalogue is suggested to the operator once it allows that again."""
    await records.lock(connection, [feed.id])
    sql = "UPDATE feeds SET signals = $3 WHERE id = $1 AND url = $2"
    await connection.execute(sql, feed.id, feed.url, signals)
    unlisted = await connection.fetch(
        f"""
        UPDATE feeds SET listed = false, is_discovered = true
        WHERE id = $1 AND listed AND {FORBIDS_LISTING} AND NOT listed_by_name RETURNING id
        """,
        feed.id,
    )
    await changes.record(connection, changes.ChangeKind.FEED_CHANGED, [row[0] for row in unlisted])
    if _lifts(signals, feed):
        await wishes.outdate(connection, feed.id)
