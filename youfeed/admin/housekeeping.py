"""Retention, and the rest of the tidying up."""

from datetime import timedelta

from youfeed import log
from youfeed.admin.sweep import sweep
from youfeed.changes.store import log as changes
from youfeed.context import Context
from youfeed.entries.store import deleting as entries
from youfeed.fetch.store import hosts, request_log


async def expire(context: Context) -> None:
    """Delete what we promised not to keep."""
    db, now = context.db, context.db.now()
    if expired := await entries.expire(db, now - timedelta(seconds=context.settings.retention)):
        log.info("entries_expired", entries=expired)
    await request_log.expire(db, now)


async def keep_stream_current(context: Context) -> None:
    await hosts.clear_expired(context.db)
    await changes.present(context.db)


async def tidy(context: Context) -> None:
    async with context.locks.attempt("tidying") as is_ours:
        if is_ours:
            await sweep(context.db)
            await changes.prune(context.db)
