"""A user's own titles and folders. A folder exists while a feed is in it."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import Enum

from youfeed import feeds
from youfeed.db.database import Connection, Database, as_json
from youfeed.errors import NotFound
from youfeed.users.rules import names
from youfeed.users.store.subscriptions import check_folders, folders_by_feed, followed, lock_user
from youfeed.users.types import Subscription

# For what else names a user's folders. It is given the new name of any, in the transaction.
OnRename = Callable[[Connection, str, Callable[[str], str]], Awaitable[None]]


class Keep(Enum):
    """Leaves a value as it is, where None would take it away."""

    AS_IT_IS = "as it is"


async def subscriptions(
    db: Database, user: str, which: feeds.Filter | None = None, folder: str | None = None
) -> list[Subscription]:
    rows = await db.by_key.fetch(
        """
        SELECT feed_id, title, folders FROM subscriptions
        WHERE user_id = $1 AND ($2::bigint[] IS NULL OR feed_id IN (SELECT unnest($2)))
        """,
        user,
        which.ids if which else None,
    )
    own = {feed_id: (title, names.full_names(json.loads(paths))) for feed_id, title, paths in rows}
    if folder is not None:
        own = {i: named for i, named in own.items() if names.is_in(named[1], folder)}
    listed = await followed(db, user, which or feeds.Filter())
    return [Subscription(feed, *own[feed.id]) for feed in listed if feed.id in own]


async def check_names(
    db: Database, user: str, custom_title: str | None, folders: Sequence[str]
) -> None:
    """Raises what `arrange` would, so that a feed is not followed for a request that is refused."""
    names.title(custom_title)
    if filed := names.full_names(names.paths(folders)):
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

    async def write(connection: Connection) -> int:
        present = (await feeds.lock(connection, [feed_id])).get(feed_id, feed_id)
        await lock_user(connection, user)
        if not isinstance(custom_title, Keep):
            sql = "UPDATE subscriptions SET title = $3 WHERE user_id = $1 AND feed_id = $2"
            await connection.execute(sql, user, present, names.title(custom_title))
        if not isinstance(folders, Keep):
            await _file(connection, user, {present: folders})
        return present

    if (custom_title, folders) != (Keep.AS_IT_IS, Keep.AS_IT_IS):
        feed_id = await db.transaction(write)
    elif feed := await feeds.by_id(db, feed_id):
        feed_id = feed.id
    found = await subscriptions(db, user, feeds.Filter(ids=[feed_id]))
    if not found:
        raise NotFound(f"The user does not follow feed {feed_id}.")
    return found[0]


async def rename_folder(
    db: Database, user: str, folder: str, new_name: str, on_rename: OnRename | None = None
) -> int:
    """With the folders nested in it; onto an existing one, it joins that. Returns its feeds.

    Routes call `alerts.rename_folder`, which moves the folder's alerts too.
    """
    new_name = names.SEPARATOR.join(names.path(new_name))

    def renamed(name: str) -> str:
        return new_name + name.removeprefix(folder) if names.is_within(name, folder) else name

    async def write(connection: Connection) -> int:
        refiled = await _refile(connection, user, folder, lambda old: [renamed(old)])
        if on_rename:
            await on_rename(connection, user, renamed)
        return refiled

    return await db.transaction(write)


async def remove_folder(db: Database, user: str, folder: str) -> int:
    """With the folders nested in it. Its feeds stay followed; returns how many there were."""
    return await db.transaction(lambda connection: _refile(connection, user, folder, lambda _: []))


async def _refile(
    connection: Connection, user: str, folder: str, instead: Callable[[str], list[str]]
) -> int:
    def anew(name: str) -> list[str]:
        return instead(name) if names.is_within(name, folder) else [name]

    await lock_user(connection, user)
    filed = {
        feed_id: [new for name in folders for new in anew(name)]
        for feed_id, folders in (await folders_by_feed(connection, user)).items()
        if any(names.is_within(name, folder) for name in folders)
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
        as_json({feed_id: names.paths(folders) for feed_id, folders in filed.items()}),
    )
    check_folders(before, await folders_by_feed(connection, user))
