"""The user's feeds, their folders as labels, and their counts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

from aiohttp import web

from youfeed.alerts import alerts
from youfeed.db.database import Database
from youfeed.errors import NotFound, UsageError
from youfeed.feeds import listing
from youfeed.parsing.lists import write_opml
from youfeed.parsing.types import MAX_FOLDERS
from youfeed.reading import following, subscriptions, timelines
from youfeed.reading.counts import unread_counts
from youfeed.reading.folders import with_parents
from youfeed.reading.types import MAX_SUBSCRIPTIONS, Subscription
from youfeed.web import cursors
from youfeed.web.apps import protocol
from youfeed.web.apps.items import title_of
from youfeed.web.apps.protocol import API, EITHER, FeedStream, Label, State, failure, ok
from youfeed.web.overload import Traffic
from youfeed.web.routing import Call, Routes, json_response
from youfeed.web.tasks import Answer

MAX_EDITED = 1000
MAX_FOLLOWED = 20
# Apps cannot come back for a result, and wait for half a minute or more.
FOLLOWED_WITHIN = 25.0
_STILL_LOOKING = "The site is slow to answer. If it has a feed, a later sync will show it."

routes = Routes(traffic=Traffic.SYNC)


@dataclass(frozen=True)
class _Edit:
    # An empty one changes nothing.
    title: str = ""
    added: Sequence[str] = ()
    removed: Sequence[str] = ()


@routes.add(EITHER, f"{API}/subscription/list")
async def subscription_list(call: Call) -> web.Response:
    followed = await subscriptions.subscriptions(call.db, call.user)
    listed = [
        {
            "id": FeedStream(own.feed.id).id,
            "title": title_of(own),
            "categories": list(map(_label, own.folders)),
            "url": own.feed.url,
            "htmlUrl": own.feed.site_url or "",
            "iconUrl": own.feed.icon_url or "",
        }
        for own in followed
    ]
    return json_response({"subscriptions": listed})


@routes.add(EITHER, f"{API}/tag/list")
async def tag_list(call: Call) -> web.Response:
    """Labels are flat, so a folder that holds only other folders would show as an empty one."""
    followed = await subscriptions.subscriptions(call.db, call.user)
    folders = sorted({folder for own in followed for folder in own.folders})
    return json_response({"tags": [{"id": State.STARRED.id}, *map(_label, folders)]})


@routes.add(EITHER, f"{API}/unread-count")
async def unread_count(call: Call) -> web.Response:
    db, user = call.db, call.user
    # An app has no way to show that a figure is only a floor.
    counts = await unread_counts(db, user, most=None)
    followed = await subscriptions.subscriptions(db, user)
    arrivals = await timelines.latest_arrivals(db, user)
    newest: dict[protocol.Stream, int] = {}
    for own in followed:
        arrived = cursors.microseconds(arrivals[own.feed.id]) if own.feed.id in arrivals else 0
        streams: list[protocol.Stream] = [FeedStream(own.feed.id), State.READING_LIST]
        streams += map(Label, with_parents(own.folders))
        for stream in streams:
            newest[stream] = max(newest.get(stream, 0), arrived)
    unread: list[tuple[protocol.Stream, int]] = [
        *((FeedStream(feed_id), count) for feed_id, count in counts.feeds.items()),
        *((Label(folder), count) for folder, count in counts.folders.items()),
        (State.READING_LIST, counts.unread),
    ]
    listed = [
        {"id": stream.id, "count": count, "newestItemTimestampUsec": str(newest.get(stream, 0))}
        for stream, count in unread
    ]
    return json_response({"max": counts.unread, "unreadcounts": listed})


@routes.add(EITHER, f"{API}/subscription/export")
async def subscription_export(call: Call) -> web.Response:
    followed = await subscriptions.export(call.db, call.user)
    return web.Response(body=write_opml(followed), content_type="text/x-opml", charset="utf-8")


@routes.add(EITHER, f"{API}/subscription/import", traffic=Traffic.WRITE)
async def subscription_import(call: Call) -> web.Response:
    await following.import_own(call.db, call.settings, call.user, call.upload)
    return ok()


@routes.add(EITHER, f"{API}/subscription/quickadd", traffic=Traffic.WRITE)
async def quickadd(call: Call) -> web.Response:
    source = protocol.required(call, "quickadd").removeprefix("feed/")
    status, result = await _follow(call, FeedStream(source), _Edit())
    if status == 200:
        return json_response({"numResults": 1, "query": source} | result)
    if status in (202, 422):
        return json_response({"numResults": 0, "query": source, "error": result["detail"]})
    return failure(result)


@routes.add(EITHER, f"{API}/subscription/edit", traffic=Traffic.WRITE)
async def subscription_edit(call: Call) -> web.Response:
    db, user = call.db, call.user
    action = protocol.required(call, "ac")
    most = MAX_FOLLOWED if action == "subscribe" else MAX_EDITED
    added, removed = (
        [*map(protocol.to_folder, protocol.values(call, field, MAX_FOLDERS))] for field in "ar"
    )
    streams = [*map(protocol.to_feed, protocol.values(call, "s", most))]
    # Read You announces a new folder with no feed. Ours begins when the first is put in it.
    if not streams and not (action == "edit" and added):
        raise UsageError("The field s is missing.")
    titles = protocol.values(call, "t", most)[: len(streams)]
    edits = [(s, _Edit(title or "", added, removed)) for s, title in zip_longest(streams, titles)]
    match action:
        case "subscribe":
            answers = await asyncio.gather(*(_follow(call, *edit) for edit in edits))
            status, result = max(answers, key=lambda answer: answer[0])
            return ok(status) if status < 400 else failure(result)
        case "unsubscribe":
            for stream in streams:
                await subscriptions.unfollow(db, user, await protocol.feed_id(db, stream))
        case "edit":
            for stream, edit in edits:
                await _apply(db, user, await protocol.feed_id(db, stream), edit)
        case _:
            raise UsageError("The field ac must be subscribe, unsubscribe or edit.")
    return ok()


@routes.add(EITHER, f"{API}/rename-tag", traffic=Traffic.WRITE)
async def rename_tag(call: Call) -> web.Response:
    """An unknown folder is no error: an app keeps an empty one to itself until its next sync."""
    old, new = (protocol.to_folder(protocol.required(call, field)) for field in ("s", "dest"))
    await alerts.rename_folder(call.db, call.user, old, new)
    return ok()


@routes.add(EITHER, f"{API}/disable-tag", traffic=Traffic.WRITE)
async def disable_tag(call: Call) -> web.Response:
    labels = protocol.values(call, "s", MAX_FOLDERS) or [protocol.required(call, "s")]
    for folder in [*map(protocol.to_folder, labels)]:
        await subscriptions.remove_folder(call.db, call.user, folder)
    return ok()


def _label(folder: str) -> dict[str, str]:
    return {"id": Label(folder).id, "label": folder, "type": "folder"}


async def _follow(call: Call, stream: FeedStream, edit: _Edit) -> Answer:
    """202 if the site is slow. The feed is then followed, named and filed once it is found."""
    db, user = call.db, call.user
    await subscriptions.check_names(db, user, edit.title, edit.added)

    async def filed(feed_id: int) -> Answer:
        own = await _apply(db, user, feed_id, edit)
        return 200, {"streamId": FeedStream(own.feed.id).id, "streamName": title_of(own)}

    async def discover(source: str) -> Answer:
        followed = await call.app.following.follow(user, source, most=MAX_SUBSCRIPTIONS)
        return await filed(followed.feed.id)

    if isinstance(stream.feed, int):
        return await filed((await subscriptions.follow_listed(db, user, stream.feed)).feed.id)
    work = partial(discover, stream.feed)
    answer = await call.server.tasks.within(FOLLOWED_WITHIN, stream.feed, work)
    return answer or (202, {"detail": _STILL_LOOKING})


async def _apply(db: Database, user: str, feed_id: int, edit: _Edit) -> Subscription:
    if not (found := await subscriptions.subscriptions(db, user, listing.Filter(ids=[feed_id]))):
        raise NotFound("You do not follow that feed.")
    [own] = found
    kept = [folder for folder in own.folders if folder not in edit.removed]
    changes: dict[str, Any] = {}
    if edit.added or edit.removed:
        changes["folders"] = [*kept, *edit.added]
    # Apps send back the title that they were given, which must not freeze it.
    if edit.title and edit.title != title_of(own):
        changes["custom_title"] = edit.title
    return await subscriptions.arrange(db, user, feed_id, **changes)
