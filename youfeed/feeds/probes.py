"""Looks at the addresses of one search, none of them twice, and notes what is at each."""

from dataclasses import dataclass, replace

from youfeed.db.database import Database
from youfeed.errors import Cause, FetchError
from youfeed.feeds.known import known_feed, note_other_content
from youfeed.feeds.parsing import parse
from youfeed.feeds.rules import candidates
from youfeed.feeds.types import Feed
from youfeed.fetch.gate import Gate
from youfeed.fetch.types import Purpose, Request, Response, moved_from
from youfeed.fetch.visit import Visit
from youfeed.formats.feeds.document import Document
from youfeed.formats.links import feed_address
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
