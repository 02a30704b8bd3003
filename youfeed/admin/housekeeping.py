"""Retention, and the rest of the tidying up."""

from datetime import timedelta

from youfeed import alerts, changes, entries, feeds, fetch, log, metrics, stories
from youfeed.db import keyvalue, locks
from youfeed.db.database import Database
from youfeed.polling import shares
from youfeed.users import accounts, erasure


async def expire(db: Database, retention: float) -> None:
    """Delete what we promised not to keep."""
    now = db.now()
    if expired := await entries.expire(db, now - timedelta(seconds=retention)):
        log.info("entries_expired", entries=expired)
    await fetch.expire_log(db, now)
    await shares.sweep(db)


async def keep_log_current(db: Database) -> None:
    await feeds.clear_expired_holds(db)
    await fetch.sweep_holds(db)
    await changes.present(db)


async def sample_lags(db: Database, counters: metrics.Metrics, *, of_stories: bool) -> None:
    """So that a delay which has passed still shows in the figures of the last day."""
    if of_stories:
        counters.observe("story_lag", await stories.lag(db))
    for webhook in await alerts.list_webhooks(db):
        counters.observe("webhook_lag", webhook.lag_seconds)


async def after_clock_step(db: Database, counters: metrics.Metrics) -> None:
    """After a step back, all that was planned would be late by as much."""
    counters.count("clock_steps")
    await fetch.rewind_slots(db)
    await feeds.rewind_polls(db)


async def tidy(db: Database) -> None:
    """Delete the small records that have outlived their use."""
    async with locks.Locks(db).attempt("tidying") as is_ours:
        if is_ours:
            await keyvalue.sweep(db)
            await accounts.sweep(db)
            await locks.sweep(db)
            await metrics.sweep_counters(db)
            await metrics.sweep_processes(db)
            await fetch.sweep_slots(db)
            await feeds.forget_old_discoveries(db)
            await erasure.expire_traces(db)
            await entries.prune_changes(db)
            await stories.sweep_merges(db)
            await alerts.sweep_firings(db)
