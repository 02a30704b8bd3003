"""Looks at the addresses of one search, none of them twice, and notes what is at each."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.db.locks import Locks
from youfeed.display import DAY, as_dict
from youfeed.errors import Cause, FetchError
from youfeed.feeds import candidates
from youfeed.feeds.candidates import MAX_GUESSES, needs_no_request, site_of, standing_failure
from youfeed.feeds.readings import parse
from youfeed.feeds.records import by_url
from youfeed.feeds.types import Feed
from youfeed.fetch.failures import REMEMBERED, Remembered
from youfeed.fetch.gate import Gate
from youfeed.fetch.types import Purpose, Request, Response, Visit, moved_from
from youfeed.hashing import digest
from youfeed.parsing.document import Document
from youfeed.parsing.links import feed_address
from youfeed.settings import Settings
from youfeed.urls import Url


@dataclass(frozen=True)
class Found:
    url: Url
    title: str | None
    # Either it has just been fetched, or it is a feed that we have and need not or must not fetch.
    response: Response | None = None
    document: Document | None = None
    known: Feed | None = None
    old_urls: tuple[Url, ...] = ()

    @classmethod
    def of_known(cls, feed: Feed, old_urls: tuple[Url, ...] = ()) -> "Found":
        return cls(Url.parse(feed.url), feed.description.title, known=feed, old_urls=old_urls)

    @property
    def is_for_comments(self) -> bool:
        return candidates.is_for_comments(str(self.url), self.title)

    @property
    def is_empty(self) -> bool:
        return self.document is not None and not self.document.raw.items


class _Skip(Exception):
    """Stops a hop to an address that has been fetched already, or that is a known feed's."""


class Probes:
    def __init__(self, settings: Settings, db: Database, gate: Gate, visit: Visit) -> None:
        self._settings = settings
        self._db = db
        self._gate = gate
        self._visit = replace(visit, before_hop=self._before_hop, share=None)
        self.seen: set[Url] = set()
        self.found: dict[Url, Found] = {}
        self.failed: list[tuple[Url, FetchError]] = []

    async def probe(self, url: Url, answer: Response | FetchError | None = None) -> Response | None:
        """Note what is at `url`. Returns the response if it is something other than a feed."""
        url, response = feed_address(url), None
        try:
            if isinstance(answer, FetchError):
                self.seen.add(url)
                raise answer
            response = answer or await self._gate.fetch(
                Request(url, Purpose.DISCOVERY), self._visit
            )
            self.seen |= {response.url, *(hop for hop, _ in response.redirects)}
            body = response.checked().body
            document = await parse(self._settings, body, response.url, response.content_type)
        except _Skip:
            return None
        except FetchError as error:
            # Its traceback leads back to us, and would keep the body in a cycle.
            self.failed.append((url, error.with_traceback(None)))
            if error.cause is Cause.TOO_LARGE and response:
                await self._gate.failures.remember([url], error)
            if error.cause is Cause.NOT_A_FEED and response:
                await note_other_content(self._db, url)
                return response
            return None
        self.found[feed_address(response.url)] = Found(
            feed_address(response.moved_to or url),
            document.title,
            response,
            document,
            old_urls=tuple(moved_from(response.redirects)),
        )
        return None

    def errors(self, since: int = 0) -> list[FetchError]:
        return [error for _, error in self.failed[since:]]

    async def _before_hop(self, url: Url) -> None:
        if url in self.seen:
            raise _Skip
        self.seen.add(url)
        if feed := await known_feed(self._db, url, self._visit):
            found = Found.of_known(feed, tuple(moved_from(self._visit.redirects)))
            self.found.setdefault(found.url, found)
            raise _Skip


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


@dataclass
class Guessed:
    # Hashes of the paths, as one may be made from a private address.
    missed: list[int] = field(default_factory=list)
    was_refused: bool = False
    # Whether any of them failed in a way that may pass.
    may_pass: bool = False
    # When an earlier search last guessed.
    at: datetime | None = None

    def allows(self, guess: Url) -> bool:
        is_spent = self.was_refused or len(self.missed) >= MAX_GUESSES
        return not is_spent and digest(guess.target) not in self.missed

    def note_miss(self, guess: Url, *, may_pass: bool) -> None:
        self.missed = [*self.missed, digest(guess.target)]
        self.may_pass |= may_pass


class Guesses:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._locks = Locks(db)

    @asynccontextmanager
    async def on(self, site: Url, visit: Visit) -> AsyncIterator[Guessed]:
        """One search at a time has a site's guesses, and adds its own."""
        key = f"guesses {digest(site_of(site))}"
        async with self._locks.hold(key):
            stored, before = await keyvalue.get(self._db, key), Guessed()
            if stored and visit.recalls(at := datetime.fromisoformat(stored["at"])):
                before = Guessed(**stored | {"at": at})
            guessed = replace(before)
            yield guessed
            if guessed != before:
                stored = as_dict(guessed) | {"at": self._db.now().isoformat()}
                await keyvalue.put(self._db, key, stored, REMEMBERED.total_seconds())
