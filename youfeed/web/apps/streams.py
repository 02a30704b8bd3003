"""Reading: the ids of a stream's items, and their contents."""

from collections.abc import Sequence
from functools import partial
from urllib.parse import unquote, unquote_plus

from aiohttp import web

from youfeed.feeds.listing import Filter
from youfeed.reading import subscriptions, timelines
from youfeed.threads import compute
from youfeed.web import cursors
from youfeed.web.apps import items, protocol
from youfeed.web.apps.items import Contents
from youfeed.web.apps.protocol import (
    API,
    EITHER,
    MAX_IDS,
    MAX_ITEMS,
    FeedStream,
    Label,
    State,
    Stream,
)
from youfeed.web.overload import Traffic
from youfeed.web.routing import Call, Routes, json_response

_CONTENTS = f"{API}/stream/contents"
_ATOM = "/reader/atom"
_USUAL_PAGE = 20
_LARGE_PAGE = 500

routes = Routes(traffic=Traffic.SYNC)


@routes.add(EITHER, f"{API}/stream/items/ids")
async def item_ids(call: Call) -> web.Response:
    limit = min(protocol.number(call, "n") or MAX_IDS, MAX_IDS)
    found, continuation = await _page(call, _stream(call), limit)
    references = {"itemRefs": [{"id": str(entry_id)} for entry_id in found]}
    return json_response(references | ({"continuation": continuation} if continuation else {}))


@routes.add(EITHER, f"{API}/stream/items/contents")
async def item_contents(call: Call) -> web.Response:
    """In the order asked for. An item that is gone, or is not the user's, is left out."""
    contents = await _contents(call, State.READING_LIST, protocol.entry_ids(call, MAX_ITEMS))
    return await _answer(contents, as_atom=call.exact("output") == "atom")


@routes.add(EITHER, _CONTENTS)
@routes.add(EITHER, f"{_CONTENTS}/{{stream:.*}}")
async def stream_contents(call: Call) -> web.Response:
    contents = await _stream_contents(call, _stream(call, _CONTENTS))
    return await _answer(contents, as_atom=call.exact("output") == "atom")


@routes.add(EITHER, _ATOM)
@routes.add(EITHER, f"{_ATOM}/{{stream:.*}}")
async def atom_stream(call: Call) -> web.Response:
    return await _answer(await _stream_contents(call, _stream(call, _ATOM)), as_atom=True)


def _stream(call: Call, after: str | None = None) -> Stream:
    """Named by the rest of the path, or by the field `s`."""
    rest = call.request.rel_url.raw_path.partition(f"{after}/")[2] if after else ""
    # An app that escapes even slashes has escaped plus signs, so one that is left is a space.
    named = (unquote if "/" in rest else unquote_plus)(rest.encode(errors="replace").decode())
    return protocol.to_stream(named or call.exact("s") or State.READING_LIST.id)


async def _page(call: Call, stream: Stream, limit: int) -> tuple[list[int], str | None]:
    db = call.db
    start = cursors.to_position(call.exact("c")) if call.exact("c") else None
    listing = await protocol.listing(call, stream)
    found, following = await listing.entry_ids(db, limit, start)
    return found, cursors.of_position(following) if following else None


async def _stream_contents(call: Call, stream: Stream) -> Contents:
    limit = min(protocol.number(call, "n") or _USUAL_PAGE, MAX_ITEMS)
    return await _contents(call, stream, *await _page(call, stream, limit))


async def _contents(
    call: Call, stream: Stream, entry_ids: Sequence[int], continuation: str | None = None
) -> Contents:
    db, user = call.db, call.user
    entries = await timelines.entries_by_id(db, user, entry_ids)
    if isinstance(stream, FeedStream):
        feed_ids = {await protocol.feed_id(db, stream)}
    else:
        feed_ids = {marked.entry.feed_id for marked in entries}
    followed = await subscriptions.subscriptions(db, user, Filter(ids=list(feed_ids)))
    match stream:
        case FeedStream():
            title = items.title_of(followed[0]) if followed else ""
        case Label(folder):
            title = folder
        case State():
            title = stream.replace("-", " ").capitalize()
    by_feed = {subscription.feed.id: subscription for subscription in followed}
    return Contents(stream, title, db.now(), entries, by_feed, continuation)


async def _answer(contents: Contents, *, as_atom: bool) -> web.Response:
    write, kind = (items.write_atom, "atom+xml") if as_atom else (items.write_json, "json")
    body = await compute(partial(write, contents), is_heavy=len(contents.entries) > _LARGE_PAGE)
    return web.Response(body=body, content_type=f"application/{kind}", charset="utf-8")
