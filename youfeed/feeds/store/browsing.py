"""All feeds a page at a time, for an operator."""

import asyncio
from enum import StrEnum

from youfeed.db.arguments import Arguments
from youfeed.db.database import Database
from youfeed.db.paging import Paged
from youfeed.feeds.store.listing import Filter, listing
from youfeed.feeds.types import Summary

# A count that needs both tables stops here, and so does paging.
MOST_BROWSED = 100_000


class Order(StrEnum):
    OLDEST = "oldest"
    NEWEST = "newest"
    TITLE = "title"
    FOLLOWERS = "followers"
    NEXT_POLL = "next_poll"
    LAST_ENTRY = "last_entry"


_ORDERS = {
    Order.OLDEST: "id",
    Order.NEWEST: "id DESC",
    Order.TITLE: "search_text, id",
    Order.FOLLOWERS: "followers DESC, id",
    Order.NEXT_POLL: "next_poll_at, id",
    Order.LAST_ENTRY: "last_entry_at NULLS FIRST, id",
}


async def browse(
    db: Database, which: Filter, order: Order, limit: int, offset: int = 0, after: int = 0
) -> Paged[Summary]:
    """`after` leaves out the feeds up to that id."""
    arguments = Arguments()
    where = which.as_sql(arguments)
    if after:
        where += f" AND id > {arguments.bind(after, 'bigint')}"
    table = "feed_states" if which.asks_about_polls else "feeds"
    counted = f"SELECT FROM {table} f WHERE {where}"
    if is_capped := which.asks_about_polls and bool(which.search or which.stale):
        counted += f" LIMIT {MOST_BROWSED + 1}"
    if order in (Order.NEXT_POLL, Order.LAST_ENTRY):
        table = "feed_states"
    # With a search, walking an index in order could visit every row at random and find none.
    ordered = f"(SELECT * FROM {table} f WHERE {where} {'OFFSET 0' * bool(which.search)}) AS f"
    rows, total = await asyncio.gather(
        db.fetch(
            f"SELECT id FROM {ordered} ORDER BY {_ORDERS[order]} LIMIT {limit:d} OFFSET {offset:d}",
            *arguments,
        ),
        db.value(f"SELECT count(*) FROM ({counted}) AS counted", *arguments),
    )
    ids = [row[0] for row in rows]
    found = {feed.id: feed for feed in await listing(db, Filter(ids=ids))}
    shown = [found[feed_id] for feed_id in ids if feed_id in found]
    if is_capped and total > MOST_BROWSED:
        return Paged(shown, MOST_BROWSED, is_exact=False)
    return Paged(shown, total)
