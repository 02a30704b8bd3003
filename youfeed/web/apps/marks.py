"""Marking items read and starred."""

from dataclasses import replace
from datetime import timedelta

from aiohttp import web

from youfeed.db.database import Database
from youfeed.errors import UsageError
from youfeed.reading import marks, timelines
from youfeed.reading.types import MAX_MARKED_AT_ONCE, MAX_SAVED
from youfeed.web.apps import protocol
from youfeed.web.apps.protocol import API, EITHER, MAX_IDS, State, ok
from youfeed.web.overload import Traffic
from youfeed.web.routing import Call, Routes

_MAX_TAGS = 100

routes = Routes(traffic=Traffic.WRITE)


@routes.add(EITHER, f"{API}/edit-tag")
async def edit_tag(call: Call) -> web.Response:
    """Other tags are passed over: an app would send a refused call again, and never get on."""
    added, removed = (
        {*map(protocol.to_stream, protocol.values(call, field, _MAX_TAGS))} for field in "ar"
    )
    if not (added or removed):
        raise UsageError("The field a or r is missing.")
    read = _either(
        State.READ in added or State.UNREAD in removed,
        State.READ in removed or State.UNREAD in added,
    )
    saved = _either(State.STARRED in added, State.STARRED in removed)
    await _mark(call.db, call.user, protocol.entry_ids(call, MAX_IDS), read, saved)
    return ok()


@routes.add(EITHER, f"{API}/mark-all-as-read")
async def mark_all_as_read(call: Call) -> web.Response:
    """What had arrived by `ts`, so that an entry which the app has yet to see stays unread."""
    db, user = call.db, call.user
    stream, until = protocol.to_stream(protocol.required(call, "s")), protocol.time(call, "ts")
    if until and until.microsecond % 1000 == 0:
        # It may be the newest item's `crawlTimeMsec`, which is rounded down.
        until += timedelta(microseconds=999)
    query = await protocol.of_stream(db, user, stream)
    if stream is State.STARRED:
        before = until and until + timedelta(microseconds=1)
        seen, _ = await timelines.entry_ids(db, replace(query, arrived_before=before), MAX_SAVED)
        await _mark(db, user, seen, read=True, saved=None)
    elif stream is not State.READ:
        moment = until or await timelines.present(db)
        await marks.mark_all_read(db, user, moment, feed_id=query.feed_id, folder=query.folder)
    return ok()


def _either(is_set: bool, is_cleared: bool) -> bool | None:
    if is_set and is_cleared:
        raise UsageError("One call cannot both set a state and take it away.")
    return is_set if is_set or is_cleared else None


async def _mark(
    db: Database, user: str, entry_ids: list[int], read: bool | None, saved: bool | None
) -> None:
    for start in range(0, len(entry_ids), MAX_MARKED_AT_ONCE):
        batch = entry_ids[start : start + MAX_MARKED_AT_ONCE]
        await marks.mark(db, user, batch, read=read, saved=saved)
