"""`youfeed poll`: one round of polls, without the service."""

import asyncio
import time
from collections.abc import Callable, Sequence

from youfeed.admin import housekeeping
from youfeed.context import Context
from youfeed.polling.rules.outcomes import Result
from youfeed.polling.store import queue
from youfeed.polling.worker import Poller

_TICK = 0.2


async def poll_round(
    context: Context,
    ids: Sequence[int] | None,
    *,
    early: bool,
    report: Callable[[Result], None],
    announce: Callable[[int], None] = lambda _: None,
) -> None:
    """Poll what is due, or with `early` all that may be polled. `announce` is told how many."""
    db = context.db
    only = await queue.begin_round(db, ids, early=early)
    announce((await queue.remaining(db, only))[0])
    poller = Poller(context, report, only)
    renewing = asyncio.create_task(_renew(poller, context.settings.lease))
    # A worker may have claimed a feed that was asked for by name; its result is worth a wait.
    others_until = time.monotonic() + (context.settings.timeout if early else 0)
    try:
        while True:
            await poller.claim_due()
            if poller.is_idle:
                waiting, taken = await queue.remaining(db, only)
                if not waiting and not (taken and time.monotonic() < others_until):
                    break
            await poller.wait_for_progress(_TICK)
            if not poller.is_idle:
                await asyncio.sleep(0.05)  # Lets a few polls end before the next claim.
        await poller.images.finish()
    finally:
        renewing.cancel()
        await poller.drain(grace=0)
    await housekeeping.expire(context)


async def _renew(poller: Poller, lease: float) -> None:
    while True:
        await asyncio.sleep(lease / 5)
        await poller.renew_leases()
