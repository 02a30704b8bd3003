"""Imports a subscription list, making no request."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from youfeed.db.database import Database
from youfeed.errors import FormatError
from youfeed.formats.lists import read_list
from youfeed.formats.lists.rows import Subscriptions
from youfeed.polling.rules.schedule import Band
from youfeed.settings import Settings
from youfeed.users.store import subscriptions

_CHUNK = 5000
# Up to this many feeds are due at once. More are spread over the shortest interval, and a huge
# list over up to the longest, at this many seconds a feed.
_SMALL = 100
_STEP = 0.05


def read(body: bytes, name: str) -> Subscriptions:
    try:
        return read_list(body)
    except FormatError as error:
        raise type(error)(f"{name} cannot be imported: {error}.") from None


async def store(
    db: Database,
    settings: Settings,
    user: str | None,
    listed: Subscriptions,
    progress: Callable[[int], None] = lambda _: None,
    most: int | None = None,
) -> dict[str, Any]:
    """With no user the feeds are only listed, for users to follow later."""
    count, now = len(listed.found), db.now()
    span = Band.of(settings).clamp(count * _STEP) if count > _SMALL else 0
    rows = [
        subscriptions.Imported(url, feed, now + timedelta(seconds=span * place / count))
        for place, (url, feed) in enumerate(listed.found.items())
    ]
    created = followed = 0
    for start in range(0, count, _CHUNK):
        chunk = rows[start : start + _CHUNK]
        _, new_feeds, new_subscriptions = await db.by_key.transaction(
            partial(subscriptions.subscribe, user=user, wanted=chunk, most=most)
        )
        created, followed = created + new_feeds, followed + new_subscriptions
        progress(len(chunk))
    return {
        "read": count,
        "new_feeds": created,
        "followed": followed,
        "skipped": [skipped._asdict() for skipped in listed.skipped],
    }
