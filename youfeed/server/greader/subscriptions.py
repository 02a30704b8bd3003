"""The user's feeds, their folders as labels, and their counts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

from aiohttp import web

from youfeed import alerts, feeds, users
from youfeed.db.database import Database
from youfeed.errors import NotFound, UsageError
from youfeed.formats.lists import opml
from youfeed.formats.lists.rows import MAX_FOLDERS
from youfeed.server.greader import ids, queries
from youfeed.server.greader.calls import API, FORM, SESSION, Routes, failure, ok
from youfeed.server.greader.ids import FeedStream, Label, State
from youfeed.server.greader.items import title_of
from youfeed.server.routing import json_response
from youfeed.server.services import DB, FOLLOWING
from youfeed.server.tasks import TASKS, Answer
from youfeed.server.v1.subscriptions import import_list
from youfeed.users import MAX_SUBSCRIPTIONS, Subscription
from youfeed.users.rules import names

MAX_EDITED = 1000
MAX_FOLLOWED = 20
# Apps cannot come back for a result, and wait for half a minute or more.
FOLLOWED_WITHIN = 25.0
_STILL_LOOKING = "The site is slow to answer. If it has a feed, a later sync will show it."

reads, writes = Routes(), Routes()


@dataclass(frozen=True)
class _Edit:
    # An empty one changes nothing.
    title: str = ""
    added: Sequence[str] = ()
    removed: Sequence[str] = ()


@reads.call(f"{API}/subscription/list")
async def subscription_list(request: web.Request) -> web.Response:
    followed = await users.subscriptions(request.app[DB], request[SESSION].user)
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


@reads.call(f"{API}/tag/list")
async def tag_list(request: web.Request) -> web.Response:
    """Labels are flat, so a folder that holds only other folders would show as an empty one."""
    followed = await users.subscriptions(request.app[DB], request[SESSION].user)
    folders = sorted({folder for own in followed for folder in own.folders})
    return json_response({"tags": [{"id": State.STARRED.id}, *map(_label, folders)]})


@reads.call(f"{API}/unread-count")
async def unread_count(request: web.Request) -> web.Response:
    db, user = request.app[DB], request[SESSION].user
    # An app has no way to show that a figure is only a floor.
    counts = await users.counts(db, user, most=None)
    followed = await users.subscriptions(db, user)
    arrivals = await users.latest_arrivals(db, user)
    newest: dict[ids.Stream, int] = {}
    for own in followed:
        arrived = ids.microseconds(arrivals[own.feed.id]) if own.feed.id in arrivals else 0
        streams: list[ids.Stream] = [FeedStream(own.feed.id), State.READING_LIST]
        streams += map(Label, names.with_parents(own.folders))
        for stream in streams:
            newest[stream] = max(newest.get(stream, 0), arrived)
    unread: list[tuple[ids.Stream, int]] = [
        *((FeedStream(feed_id), count) for feed_id, count in counts.feeds.items()),
        *((Label(folder), count) for folder, count in counts.folders.items()),
        (State.READING_LIST, counts.unread),
    ]
    listed = [
        {"id": stream.id, "count": count, "newestItemTimestampUsec": str(newest.get(stream, 0))}
        for stream, count in unread
    ]
    return json_response({"max": counts.unread, "unreadcounts": listed})


@reads.call(f"{API}/subscription/export")
async def subscription_export(request: web.Request) -> web.Response:
    followed = await users.export(request.app[DB], request[SESSION].user)
    return web.Response(body=opml.write(followed), content_type="text/x-opml", charset="utf-8")


@writes.call(f"{API}/subscription/import")
async def subscription_import(request: web.Request) -> web.Response:
    await import_list(request.app, request[SESSION].user, request[FORM].body)
    return ok()


@writes.call(f"{API}/subscription/quickadd")
async def quickadd(request: web.Request) -> web.Response:
    source = request[FORM].required("quickadd").removeprefix("feed/")
    status, result = await _follow(request, FeedStream(source), _Edit())
    if status == 200:
        return json_response({"numResults": 1, "query": source} | result)
    if status in (202, 422):
        return json_response({"numResults": 0, "query": source, "error": result["detail"]})
    return failure(result)


@writes.call(f"{API}/subscription/edit")
async def subscription_edit(request: web.Request) -> web.Response:
    db, form, user = request.app[DB], request[FORM], request[SESSION].user
    action = form.required("ac")
    most = MAX_FOLLOWED if action == "subscribe" else MAX_EDITED
    added, removed = ([*map(ids.to_folder, form.all(field, MAX_FOLDERS))] for field in "ar")
    streams = [*map(ids.to_feed, form.all("s", most))]
    # Read You announces a new folder with no feed. Ours begins when the first is put in it.
    if not streams and not (action == "edit" and added):
        raise UsageError("The field s is missing.")
    titles = form.all("t", most)[: len(streams)]
    edits = [(s, _Edit(title or "", added, removed)) for s, title in zip_longest(streams, titles)]
    match action:
        case "subscribe":
            answers = await asyncio.gather(*(_follow(request, *edit) for edit in edits))
            status, result = max(answers, key=lambda answer: answer[0])
            return ok(status) if status < 400 else failure(result)
        case "unsubscribe":
            for stream in streams:
                await users.unfollow(db, user, await queries.feed_id(db, stream))
        case "edit":
            for stream, edit in edits:
                await _apply(db, user, await queries.feed_id(db, stream), edit)
        case _:
            raise UsageError("The field ac must be subscribe, unsubscribe or edit.")
    return ok()


@writes.call(f"{API}/rename-tag")
async def rename_tag(request: web.Request) -> web.Response:
    """An unknown folder is no error: an app keeps an empty one to itself until its next sync."""
    old, new = (ids.to_folder(request[FORM].required(field)) for field in ("s", "dest"))
    await alerts.rename_folder(request.app[DB], request[SESSION].user, old, new)
    return ok()


@writes.call(f"{API}/disable-tag")
async def disable_tag(request: web.Request) -> web.Response:
    form = request[FORM]
    for folder in [*map(ids.to_folder, form.all("s", MAX_FOLDERS) or [form.required("s")])]:
        await users.remove_folder(request.app[DB], request[SESSION].user, folder)
    return ok()


def _label(folder: str) -> dict[str, str]:
    return {"id": Label(folder).id, "label": folder, "type": "folder"}


async def _follow(request: web.Request, stream: FeedStream, edit: _Edit) -> Answer:
    """202 if the site is slow. The feed is then followed, named and filed once it is found."""
    db, user = request.app[DB], request[SESSION].user
    await users.check_names(db, user, edit.title, edit.added)

    async def filed(feed_id: int) -> Answer:
        own = await _apply(db, user, feed_id, edit)
        return 200, {"streamId": FeedStream(own.feed.id).id, "streamName": title_of(own)}

    async def discover(source: str) -> Answer:
        followed = await request.app[FOLLOWING].follow(user, source, most=MAX_SUBSCRIPTIONS)
        return await filed(followed.feed.id)

    if isinstance(stream.feed, int):
        return await filed((await users.follow_listed(db, user, stream.feed)).feed.id)
    work = partial(discover, stream.feed)
    answer = await request.app[TASKS].within(FOLLOWED_WITHIN, stream.feed, work)
    return answer or (202, {"detail": _STILL_LOOKING})


async def _apply(db: Database, user: str, feed_id: int, edit: _Edit) -> Subscription:
    if not (found := await users.subscriptions(db, user, feeds.Filter(ids=[feed_id]))):
        raise NotFound("You do not follow that feed.")
    [own] = found
    kept = [folder for folder in own.folders if folder not in edit.removed]
    changes: dict[str, Any] = {}
    if edit.added or edit.removed:
        changes["folders"] = [*kept, *edit.added]
    # Apps send back the title that they were given, which must not freeze it.
    if edit.title and edit.title != title_of(own):
        changes["custom_title"] = edit.title
    return await users.arrange(db, user, feed_id, **changes)
