"""Who follows what, under which title and in which folders.

A feed's count of followers changes in the transaction of the subscription.
"""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from enum import Enum
from functools import partial
from typing import NamedTuple

from youfeed.db.connector import Connection
from youfeed.db.database import Database, Pool, as_json
from youfeed.display import as_dict
from youfeed.errors import NotFound, TooMany
from youfeed.feeds import catalogue, listing, records
from youfeed.feeds.listing import Filter
from youfeed.feeds.types import NewFeed, Summary
from youfeed.parsing.types import Kind, Listed
from youfeed.reading.folders import (
    SEPARATOR,
    check_folders,
    check_folders_of_a_feed,
    full_names,
    is_in,
    is_within,
    path,
    paths,
    title,
)
from youfeed.reading.types import MAX_SUBSCRIPTIONS, Followed, Subscription
from youfeed.urls import Url

# For what else names a user's folders. It is given the new name of any, in the transaction.
OnRename = Callable[[Connection, str, Callable[[str], str]], Awaitable[None]]


class Keep(Enum):
    """Leaves a value as it is, where None would take it away."""

    AS_IT_IS = "as it is"


class Imported(NamedTuple):
    url: Url
    listed: Listed
    first_poll_at: datetime


class Subscribed(NamedTuple):
    feed_ids: list[int]
    new_feeds: int
    new_subscriptions: int


async def follow_listed(db: Database, user: str, feed_id: int) -> Followed:
    """A feed of the catalogue, by an id present or past. Any other is not found."""
    present = (await catalogue.listed_feed(db, feed_id)).id
    is_new = await follow(db, user, present, MAX_SUBSCRIPTIONS)
    return Followed(await listing.summary(db, present), is_new)


async def follow(db: Database, user: str, feed_id: int, most: int | None = None) -> bool:
    """Any feed, a private one too. Returns whether the subscription is new."""

    async def insert(connection: Connection) -> bool:
        present = await records.lock_one(connection, feed_id)
        added = await _insert(connection, user, [(present, Listed(""))], most)
        await records.add_followers(connection, added, 1)
        return bool(added)

    return await db.transaction(insert)


async def follow_many(db: Database, user: str, wanted: Mapping[int, Listed], most: int) -> None:
    """Feeds by their ids, all or none."""

    async def insert(connection: Connection) -> None:
        present = await records.lock(connection, list(wanted))
        rows = {now: wanted[asked] for asked, now in present.items()}
        added = await _insert(connection, user, list(rows.items()), most)
        await records.add_followers(connection, added, 1)

    await db.transaction(insert)


async def subscribe(
    connection: Connection,
    user: str | None,
    wanted: Sequence[Imported],
    most: int | None = None,
    *,
    by_operator: bool = False,
) -> Subscribed:
    """Follow addresses, creating their feeds if need be. With no user they are only created."""
    new = []
    for url, listed, first_poll_at in wanted:
        # A user's title and site are their own, and stay off the feed that others see.
        named = () if user else (listed.title, listed.site_url)
        new.append(NewFeed(url, listed.kind, first_poll_at, listed.source or None, *named))
    found = await records.ensure(connection, new, user)
    ids, created = [feed.id for feed in found], {feed.id for feed in found if feed.is_new}
    if by_operator:
        known = {i: feed for i, feed in zip(ids, new, strict=True) if i not in created}
        await records.overrule(connection, known)
    if user is None:
        return Subscribed(ids, len(created), 0)
    rows = [(feed_id, row.listed) for feed_id, row in zip(ids, wanted, strict=True)]
    added = await _insert(connection, user, rows, most)
    await records.add_followers(connection, [i for i in added if i not in created], 1)
    return Subscribed(ids, len(created), len(added))


async def add_names(
    connection: Connection, user: str, rows: Iterable[tuple[int, Listed]], most: int | None
) -> int:
    """Gives followed feeds a list's folders too, and its title if the user has given none.

    Returns how many feeds that changed. Without `most` a user may have any number of folders.
    """
    named = [(feed_id, listed) for feed_id, listed in rows if listed.title or listed.folders]
    found = await connection.fetch(
        """
        SELECT feed_id, s.title, folders, coalesce(f.own_title, f.title)
        FROM subscriptions s JOIN feeds f ON f.id = feed_id
        WHERE user_id = $1 AND feed_id IN (SELECT unnest($2::bigint[]))
        """,
        user,
        [feed_id for feed_id, _ in named],
    )
    before = {row[0]: (row[1], list(map(tuple, json.loads(row[2])))) for row in found}
    usual_titles, after = {row[0]: row[3] for row in found}, dict(before)
    for feed_id, listed in named:
        own_title, folders = after[feed_id]
        # An export gives every feed a title, and the feed's own must not become fixed.
        if not own_title and listed.title != usual_titles[feed_id]:
            own_title = listed.title
        after[feed_id] = own_title, list(dict.fromkeys([*folders, *listed.folders]))
        check_folders_of_a_feed(after[feed_id][1])
    changed = {feed_id: names for feed_id, names in after.items() if names != before[feed_id]}
    if changed:
        filed = None if most is None else await folders_by_feed(connection, user)
        await connection.execute(
            """
            UPDATE subscriptions SET title = given.value ->> 0, folders = given.value -> 1
            FROM jsonb_each($2) AS given WHERE user_id = $1 AND feed_id = given.key::bigint
            """,
            user,
            as_json(changed),
        )
        if filed is not None:
            check_folders(filed, await folders_by_feed(connection, user))
    return len(changed)


async def unfollow(db: Database, user: str, feed_id: int | None) -> int:
    """One feed, or with None all of the user's. Returns how many."""
    return len(await db.transaction(partial(unsubscribe, user=user, feed_id=feed_id)))


async def unsubscribe(connection: Connection, user: str, feed_id: int | None) -> list[int]:
    """Marks and watermarks stay: other feeds carry those articles, and the user may come back."""
    asked = await followed_ids(connection, user) if feed_id is None else [feed_id]
    rows = await connection.fetch(
        "DELETE FROM subscriptions WHERE user_id = $1 AND feed_id = ANY($2) RETURNING feed_id",
        user,
        list((await records.lock(connection, asked)).values()),
    )
    feed_ids = [row[0] for row in rows]
    await records.add_followers(connection, feed_ids, -1)
    return feed_ids


async def followed_ids(db: Pool | Connection, user: str) -> list[int]:
    rows = await db.fetch("SELECT feed_id FROM subscriptions WHERE user_id = $1", user)
    return [row[0] for row in rows]


async def has_saved_elsewhere(db: Database, user: str) -> bool:
    """Whether the user has saved an entry of a feed that they do not follow."""
    sql = """
        SELECT true FROM saved WHERE user_id = $1 AND (
            SELECT feed_id FROM entries WHERE id = entry_id
        ) NOT IN (SELECT feed_id FROM subscriptions WHERE user_id = $1) LIMIT 1
    """
    return bool(await db.by_key.value(sql, user))


async def followed(db: Database, user: str | None, which: Filter) -> list[Summary]:
    """A user's feeds, or with None all feeds, as an operator sees them."""
    if user is not None:
        own = set(await followed_ids(db, user))
        which = replace(which, ids=list(own if which.ids is None else own.intersection(which.ids)))
    return await named(db, user, await listing.listing(db, which))


async def named(db: Database, user: str | None, listed: Sequence[Summary]) -> list[Summary]:
    """A feed that has yet to name itself goes by the user's name for it; with None, by anyone's."""
    rows = await db.by_key.fetch(
        """
        SELECT feed_id, min(title), min(site_url) FROM subscriptions
        WHERE feed_id = ANY($1) AND ($2::text IS NULL OR user_id = $2) GROUP BY feed_id
        """,
        [feed.id for feed in listed if not (feed.title and feed.site_url)],
        user,
    )
    own = {feed_id: (title, site_url) for feed_id, title, site_url in rows}
    return [
        replace(feed, title=feed.title or given[0], site_url=feed.site_url or given[1])
        if (given := own.get(feed.id))
        else feed
        for feed in listed
    ]


async def export(db: Database, user: str | None) -> list[Listed]:
    """One user's feeds, or with None everyone's."""
    rows = await db.fetch(
        """
        SELECT url, source, kind, coalesce(min(s.title), f.own_title, f.title) AS title,
               coalesce(f.site_url, min(s.site_url)) AS site_url, jsonb_agg(folders) AS folders
        FROM subscriptions s JOIN feeds f ON f.id = feed_id
        WHERE $1::text IS NULL OR user_id = $1 GROUP BY f.id ORDER BY f.id
        """,
        user,
    )
    return [
        Listed(
            as_exported(row["url"], row["source"]),
            row["title"],
            row["site_url"],
            tuple(dict.fromkeys(tuple(p) for paths in json.loads(row["folders"]) for p in paths)),
            Kind(row["kind"]),
        )
        for row in rows
    ]


def as_exported(url: str, source: str | None) -> str:
    """A bare domain stays bare until discovery has tried its other spellings."""
    return source if source and "://" not in source else url


async def folders_by_feed(db: Pool | Connection, user: str) -> dict[int, list[str]]:
    rows = await db.fetch("SELECT feed_id, folders FROM subscriptions WHERE user_id = $1", user)
    return {feed_id: full_names(json.loads(paths)) for feed_id, paths in rows}


async def lock_user(connection: Connection, user: str) -> None:
    """Until the transaction ends, so that two requests cannot pass a limit together.

    Whoever locks feeds as well does that first.
    """
    await connection.execute(
        "SELECT pg_advisory_xact_lock(hashtext('youfeed users'), hashtext($1))", user
    )


async def subscriptions(
    db: Database, user: str, which: Filter | None = None, folder: str | None = None
) -> list[Subscription]:
    rows = await db.by_key.fetch(
        """
        SELECT feed_id, title, folders FROM subscriptions
        WHERE user_id = $1 AND ($2::bigint[] IS NULL OR feed_id IN (SELECT unnest($2)))
        """,
        user,
        which.ids if which else None,
    )
    own = {feed_id: (title, full_names(json.loads(paths))) for feed_id, title, paths in rows}
    ids = [i for i, (_, folders) in own.items() if folder is None or is_in(folders, folder)]
    listed = await listing.listing(db, replace(which or Filter(), ids=ids))
    return [Subscription(feed, *own[feed.id]) for feed in await named(db, user, listed)]


async def check_names(
    db: Database, user: str, custom_title: str | None, folders: Sequence[str]
) -> None:
    """Raises what `arrange` would, so that a feed is not followed for a request that is refused."""
    title(custom_title)
    if filed := full_names(paths(folders)):
        before = await folders_by_feed(db, user)
        check_folders(before, before | {0: filed})


async def arrange(
    db: Database,
    user: str,
    feed_id: int,
    *,
    custom_title: str | Keep | None = Keep.AS_IT_IS,
    folders: Sequence[str] | Keep = Keep.AS_IT_IS,
) -> Subscription:
    """Sets a subscription's title, or all its folders. The feed's id may be a former one."""
    titles = {} if isinstance(custom_title, Keep) else {feed_id: custom_title}
    await arrange_all(db, user, titles, {} if isinstance(folders, Keep) else {feed_id: folders})
    if feed := await records.by_id(db, feed_id):
        feed_id = feed.id
    found = await subscriptions(db, user, Filter(ids=[feed_id]))
    if not found:
        raise NotFound(f"The user does not follow feed {feed_id}.")
    return found[0]


async def arrange_all(
    db: Database, user: str, titles: Mapping[int, str | None], filed: Mapping[int, Sequence[str]]
) -> None:
    """As `arrange`, for all these feeds or for none."""

    async def write(connection: Connection) -> None:
        present = await records.lock(connection, list({*titles, *filed}))
        await lock_user(connection, user)
        sql = "UPDATE subscriptions SET title = $3 WHERE user_id = $1 AND feed_id = $2"
        for feed_id, given in titles.items():
            await connection.execute(sql, user, present.get(feed_id), title(given))
        if filed:
            await _file(connection, user, {present.get(i, i): names for i, names in filed.items()})

    if titles or filed:
        await db.transaction(write)


async def rename_folder(
    db: Database, user: str, folder: str, new_name: str, on_rename: OnRename | None = None
) -> int:
    """With the folders nested in it; onto an existing one, it joins that. Returns its feeds.

    Routes call `alerts.rename_folder`, which moves the folder's alerts too.
    """
    new_name = SEPARATOR.join(path(new_name))

    def renamed(name: str) -> str:
        return new_name + name.removeprefix(folder) if is_within(name, folder) else name

    async def write(connection: Connection) -> int:
        refiled = await _refile(connection, user, folder, lambda old: [renamed(old)])
        if on_rename:
            await on_rename(connection, user, renamed)
        return refiled

    return await db.transaction(write)


async def remove_folder(db: Database, user: str, *folders: str) -> int:
    """With the folders nested in them. Their feeds stay followed; returns how many there were."""

    async def write(connection: Connection) -> int:
        return sum([await _refile(connection, user, name, lambda _: []) for name in folders])

    return await db.transaction(write)


async def move(db: Database, user: str, moves: Iterable[tuple[int, list[str], list[str]]]) -> None:
    """Each feed that is still followed leaves the first folders, and enters the second."""

    async def write(connection: Connection) -> None:
        await lock_user(connection, user)
        present = await folders_by_feed(connection, user)
        filed = {
            feed_id: [*(name for name in present[feed_id] if name not in left), *entered]
            for feed_id, left, entered in moves
            if feed_id in present
        }
        await _file(connection, user, filed)

    await db.transaction(write)


async def _insert(
    connection: Connection, user: str, rows: Sequence[tuple[int, Listed]], most: int | None
) -> list[int]:
    """Returns the feeds that the user did not follow yet. Without `most` there is no limit."""
    await lock_user(connection, user)
    is_filing = most is not None and any(listed.folders for _, listed in rows)
    before = await folders_by_feed(connection, user) if is_filing else {}
    added = await connection.fetch(
        """
        INSERT INTO subscriptions (user_id, feed_id, title, site_url, folders)
        SELECT $1, * FROM jsonb_to_recordset($2)
            AS given (id bigint, title text, site_url text, folders jsonb)
        ON CONFLICT DO NOTHING RETURNING feed_id
        """,
        user,
        as_json([as_dict(listed) | {"id": feed_id} for feed_id, listed in rows]),
    )
    sql = "SELECT count(*) FROM subscriptions WHERE user_id = $1"
    if added and most is not None and await connection.fetchval(sql, user) > most:
        raise TooMany(most)
    if is_filing:
        check_folders(before, await folders_by_feed(connection, user))
    return [row[0] for row in added]


async def _refile(
    connection: Connection, user: str, folder: str, instead: Callable[[str], list[str]]
) -> int:
    def anew(name: str) -> list[str]:
        return instead(name) if is_within(name, folder) else [name]

    await lock_user(connection, user)
    filed = {
        feed_id: [new for name in folders for new in anew(name)]
        for feed_id, folders in (await folders_by_feed(connection, user)).items()
        if any(is_within(name, folder) for name in folders)
    }
    await _file(connection, user, filed)
    return len(filed)


async def _file(connection: Connection, user: str, filed: Mapping[int, Sequence[str]]) -> None:
    before = await folders_by_feed(connection, user)
    await connection.execute(
        """
        UPDATE subscriptions SET folders = given.value FROM jsonb_each($2) AS given
        WHERE user_id = $1 AND feed_id = given.key::bigint
        """,
        user,
        as_json({feed_id: paths(folders) for feed_id, folders in filed.items()}),
    )
    check_folders(before, await folders_by_feed(connection, user))
