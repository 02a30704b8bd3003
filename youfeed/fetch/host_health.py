"""Writes down at once what a host has told us, so that no crash or other process forgets it."""

from collections.abc import Mapping
from functools import partial

from youfeed.db.database import Database, outlasting_outage
from youfeed.errors import Cause, FetchError
from youfeed.fetch.rules import hosts as policy
from youfeed.fetch.rules import responses
from youfeed.fetch.slots import Slot
from youfeed.fetch.store import hosts
from youfeed.model import Feed
from youfeed.settings import Settings


class HostHealth:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._db = db
        self._spread = settings.min_interval

    async def pause(self, slot: Slot, status: int, headers: Mapping[str, str]) -> FetchError:
        """Pause the slot's host. Returns the error for the request that was turned away."""
        now = self._db.now()
        decide = partial(
            policy.after_throttling,
            status=status,
            retry_after=responses.retry_after(headers, now),
            now=now,
        )
        slot.is_pausing = True
        try:
            hold = await outlasting_outage(hosts.update, self._db, slot.name, decide)
        finally:
            slot.is_pausing = False
        assert hold is not None
        parent = policy.pausable_parent(slot.name) if status == 429 else None
        if parent and await hosts.throttled_children(self._db, parent) >= policy.SIBLINGS:
            await hosts.place(self._db, policy.parent_pause(parent, hold.until))
        else:
            parent = None
        await hosts.show_on_feeds(self._db, parent or slot.name, self._spread)
        cause = Cause.THROTTLED if status == 429 else Cause.UNAVAILABLE
        return FetchError(cause, hold.reason, retry_at=hold.until, status=status)

    async def refusal(self, host: str, feed: Feed) -> None:
        # Three mistyped addresses must not silence a host whose real feeds work.
        if feed.last_success_at or not await hosts.any_feed_worked(self._db, host):
            decide = partial(policy.after_refusal, feed_id=feed.id, now=self._db.now())
            if await hosts.update(self._db, host, decide):
                await hosts.show_on_feeds(self._db, host, self._spread)

    async def success(self, host: str, *, of_a_feed: bool) -> None:
        decide = partial(policy.after_success, now=self._db.now(), of_a_feed=of_a_feed)
        await hosts.update(self._db, host, decide)
