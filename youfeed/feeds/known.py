"""What stands in for a request when a user names a feed that we have."""

from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.feeds.rules.candidates import needs_no_request, standing_failure
from youfeed.feeds.store.rows import by_url
from youfeed.feeds.types import Feed
from youfeed.fetch.rules.failures import Remembered
from youfeed.fetch.visit import Visit
from youfeed.hashing import digest
from youfeed.units import DAY
from youfeed.urls import Url


async def known_feed(db: Database, url: Url, visit: Visit) -> Feed | None:
    """The feed at `url`, if it is to be taken as it is. Raises if that one has never worked."""
    feed, now = await by_url(db, url), db.now()
    if not feed or (visit.feed and visit.feed.id == feed.id):
        return None
    if needs_no_request(feed, now, fresh=not visit.recalls(feed.poll.last_polled_at or now)):
        return feed
    _raise_its_failure(feed, url, visit, db)
    return None


async def spare_failing_feed(db: Database, visit: Visit, url: Url) -> None:
    """Raises in place of a request for a feed that is stopped, resting or backing off."""
    if feed := await by_url(db, url):
        _raise_its_failure(feed, url, visit, db)


def _raise_its_failure(feed: Feed, url: Url, visit: Visit, db: Database) -> None:
    past = standing_failure(feed, db.now())
    if past and visit.recalls(past.at):
        raise Remembered(f"{url} {past.in_words}", past, db.now())


async def note_other_content(db: Database, url: Url) -> None:
    """The address has answered with something that is no feed, which `move` can then warn of."""
    await keyvalue.put(db, _content_key(url), True, DAY)


async def has_other_content(db: Database, url: Url) -> bool:
    return bool(await keyvalue.get(db, _content_key(url)))


def _content_key(url: Url) -> str:
    return f"other content {digest(url.full)}"
