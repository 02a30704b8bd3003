"""Writes down at once what a host has told us, so that no crash or other process forgets it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol

from youfeed.db.database import Database, outlasting_outage
from youfeed.errors import Cause, FetchError
from youfeed.fetch.rules import hosts as rules
from youfeed.fetch.rules import responses
from youfeed.fetch.slots import Slot
from youfeed.fetch.store import hosts
from youfeed.fetch.visit import PolledFeed


class HostedFeeds(Protocol):
    """The feeds of a host, of which the gate knows nothing else."""

    async def show_holds(self, host: str) -> object: ...

    async def any_worked(self, host: str) -> bool: ...

    async def speaking_for(self, host: str, refused: Sequence[int]) -> list[int]: ...


class HostHealth:
    def __init__(self, db: Database, feeds: HostedFeeds) -> None:
        self._db = db
        self._feeds = feeds

    async def pause(self, slot: Slot, status: int, headers: Mapping[str, str]) -> FetchError:
        """Pause the slot's host. Returns the error for the request that was turned away."""
        now = self._db.now()
        decide = partial(
            rules.after_throttling,
            status=status,
            retry_after=responses.retry_after(headers, now),
            now=now,
        )
        slot.is_pausing = True
        try:
            hold = await outlasting_outage(hosts.update_host, self._db, slot.name, decide)
        finally:
            slot.is_pausing = False
        assert hold is not None
        parent = rules.pausable_parent(slot.name) if status == 429 else None
        if parent and await hosts.throttled_children(self._db, parent) >= rules.SIBLINGS:
            await hosts.place_hold(self._db, rules.parent_pause(parent, hold.until))
        else:
            parent = None
        await self._feeds.show_holds(parent or slot.name)
        cause = Cause.THROTTLED if status == 429 else Cause.UNAVAILABLE
        return FetchError(cause, hold.reason, retry_at=hold.until, status=status)

    async def refusal(self, host: str, feed: PolledFeed) -> None:
        # Three mistyped addresses must not silence a host whose real feeds work.
        if not feed.has_worked and await self._feeds.any_worked(host):
            return
        decide = partial(rules.after_refusal, feed_id=feed.id, now=self._db.now())
        # Noted first, so that feeds which are refused together do not take each other for working.
        await hosts.update_host(self._db, host, partial(decide, counted=()))
        refused = await hosts.refused_feeds(self._db, host)
        if len(refused) >= rules.REFUSED_FEEDS:
            counted = set(await self._feeds.speaking_for(host, refused))
            if await hosts.update_host(self._db, host, partial(decide, counted=counted)):
                await self._feeds.show_holds(host)

    async def success(self, host: str, *, of_a_feed: bool) -> None:
        decide = partial(rules.after_success, now=self._db.now(), of_a_feed=of_a_feed)
        await hosts.update_host(self._db, host, decide)
