"""From streams to the reader's own filter."""

from contextlib import suppress
from dataclasses import dataclass, replace

from youfeed import feeds, users
from youfeed.db.database import Database
from youfeed.errors import BadUrl
from youfeed.server.context import Call
from youfeed.server.greader import calls, ids
from youfeed.server.greader.ids import FeedStream, Label, State, Stream
from youfeed.urls import readings
from youfeed.users import Position, Query

MAX_TARGETS = 10
# Nobody follows it, so a feed that does not exist looks just like another user's.
_NO_FEED = 0
# After these a page is given short, with its continuation.
_MOST_ROUNDS = 10


@dataclass(frozen=True)
class Listing:
    query: Query
    # What one query cannot say: lists that an entry must be in as well (True), or must not.
    targets: list[tuple[Query, bool]]

    async def entry_ids(
        self, db: Database, limit: int, start: Position | None
    ) -> tuple[list[int], Position | None]:
        found: list[int] = []
        for _ in range(_MOST_ROUNDS):
            page, start = await users.entry_ids(db, self.query, limit - len(found), start)
            for target, is_wanted in self.targets:
                inside = await users.matching(db, target, page)
                page = [entry_id for entry_id in page if (entry_id in inside) == is_wanted]
            found += page
            if start is None or len(found) == limit:
                break
        return found, start


async def listing(call: Call, stream: Stream) -> Listing:
    """Times are those of arrival, or a sync "since last time" would miss a late entry."""
    db, user = call.db, call.user
    query = replace(
        await of_stream(db, user, stream),
        fold=True,
        arrived_from=calls.time(call, "ot"),
        arrived_before=calls.time(call, "nt"),
        oldest_first=call.exact("r") == "o",
    )
    targets = []
    for field, is_wanted in (("it", True), ("xt", False)):
        for text in calls.values(call, field, MAX_TARGETS):
            target = await of_stream(db, user, ids.to_stream(text))
            if target.read is not None and query.read is None:
                query = replace(query, read=target.read == is_wanted)
            elif target.saved and is_wanted:
                query = replace(query, saved=True)
            else:
                targets.append((target, is_wanted))
    return Listing(query, targets)


async def of_stream(db: Database, user: str, stream: Stream) -> Query:
    match stream:
        case FeedStream():
            return Query(user, await feed_id(db, stream))
        case Label(folder):
            return Query(user, folder=folder)
        case State.READING_LIST:
            return Query(user)
        case State.READ | State.UNREAD:
            return Query(user, read=stream is State.READ)
        case State.STARRED:
            return Query(user, saved=True)
        case State.OTHER:
            return Query(user, _NO_FEED)


async def feed_id(db: Database, stream: FeedStream) -> int:
    """An id or an address from before a move or a merge still names the feed."""
    feed = None
    if isinstance(stream.feed, int):
        feed = await feeds.by_id(db, stream.feed)
    else:
        with suppress(BadUrl):
            feed = await feeds.by_url(db, readings(stream.feed)[0])
    return feed.id if feed else _NO_FEED
