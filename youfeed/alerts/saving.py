"""Adding, moving and removing a user's alerts."""

from youfeed import entries, users
from youfeed.alerts.rules.keys import keys_of
from youfeed.alerts.store import alerts as store
from youfeed.alerts.types import Alert
from youfeed.db.database import Database
from youfeed.entries.rules.search import check_kept
from youfeed.errors import NotFound, UsageError
from youfeed.users.rules import names


async def add_alert(db: Database, user: str, q: str, folder: str | None = None) -> Alert:
    """It fires for entries stored from now on. The folder need not have a feed yet."""
    q = " ".join(q.split())
    check_kept(q)
    if folder is not None:
        folder = names.SEPARATOR.join(names.path(folder))
    search = entries.parse(q)
    if not search.alternatives:
        raise UsageError(
            "This alert could never fire: give it a word to look for, or put its words in quotes."
        )
    return await store.add(db, user, q, folder, keys_of(search))


async def rename_folder(db: Database, user: str, folder: str, new_name: str) -> int:
    """As `users.rename_folder`, and the folder's alerts go with it."""
    return await users.rename_folder(db, user, folder, new_name, store.refile)


async def remove_alert(db: Database, user: str, alert_id: int) -> None:
    """With what it has fired that is not delivered yet."""
    if not await store.remove(db, user, alert_id):
        raise NotFound(f"The user has no alert {alert_id}.")
