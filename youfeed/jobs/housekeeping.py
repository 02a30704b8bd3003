"""Retention, and the rest of the tidying up."""

from datetime import timedelta

from youfeed.jobs import events
from youfeed.jobs.context import Context
from youfeed.store import changes, entries, hosts, request_log
from youfeed.store.sweep import sweep


async def expire(context: Context) -> None:
    """Delete what we promised not to keep."""
    db, now = context.db, context.db.now()
    if expired := await entries.expire(db, now - timedelta(seconds=context.settings.retention)):
        events.info("entries_expired", entries=expired)
    await request_log.expire(db, now)


async def keep_stream_current(context: Context) -> None:
    await hosts.clear_expired(context.db)
    await changes.present(context.db)


async def tidy(context: Context) -> None:
    async with context.locks.attempt("tidying") as is_ours:
        if is_ours:
            await sweep(context.db)
            await changes.prune(context.db)
