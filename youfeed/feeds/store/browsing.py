"""All feeds a page at a time, for an operator."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum

from youfeed.db.arguments import Arguments
from youfeed.db.database import Database
from youfeed.db.paging import Paged
from youfeed.feeds.store.listing import Filter, listing
from youfeed.feeds.types import Summary

# Paging stops here.
MOST_BROWSED = 100_000
# A search has no index, so it reads every feed once, or until it has found so many.
_MOST_FOUND = 10_000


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
    where = replace(which, search=None).as_sql(arguments)
    if after:
        where += f" AND id > {arguments.bind(after, 'bigint')}"
    table = "feed_states" if which.asks_about_polls else "feeds"
    chosen = f"SELECT id FROM {table} f WHERE {where}"
    if order in (Order.NEXT_POLL, Order.LAST_ENTRY):
        table = "feed_states"

    async def in_order(where: str, arguments: Sequence[object]) -> list[Summary]:
        cut = f"ORDER BY {_ORDERS[order]} LIMIT {limit:d} OFFSET {offset:d}"
        rows = await db.fetch(f"SELECT id FROM {table} f WHERE {where} {cut}", *arguments)
        found = {feed.id: feed for feed in await listing(db, Filter(ids=[row[0] for row in rows]))}
        return [found[row[0]] for row in rows if row[0] in found]

    if not which.search:
        counting = db.value(f"SELECT count(*) FROM ({chosen}) AS chosen", *arguments)
        return Paged(*await asyncio.gather(in_order(where, arguments), counting))
    matches = Filter(search=which.search).as_sql(arguments)
    # As an equation the planner takes it to be rare, and so tests it first and on every core.
    finding = f"SELECT ARRAY({chosen} AND ({matches})::int = 1 LIMIT {_MOST_FOUND + 1})"
    if len(ids := await db.value(finding, *arguments)) > _MOST_FOUND:
        return Paged(await in_order(f"{where} AND {matches}", arguments), _MOST_FOUND, False)
    return Paged(await in_order("id IN (SELECT unnest($1::bigint[]))", [ids]), len(ids))
