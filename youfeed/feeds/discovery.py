"""From what a person typed to a site's feeds, with one search for all who ask."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.db.locks import Locks
from youfeed.display import as_dict
from youfeed.errors import Cause, FetchError
from youfeed.feeds.rules.candidates import MAX_REQUESTS
from youfeed.feeds.search import Found, NoFeedFound, Search
from youfeed.feeds.types import Candidate
from youfeed.fetch.gate import Gate
from youfeed.fetch.types import Response
from youfeed.fetch.visit import Visit
from youfeed.hashing import digest
from youfeed.settings import Settings
from youfeed.units import MINUTE
from youfeed.urls import Url, readings, shown

_FAILURE_REMEMBERED = 10 * MINUTE


class Discovery:
    """`fresh` ignores the answer of a recent search."""

    def __init__(self, settings: Settings, db: Database, gate: Gate) -> None:
        self._settings = settings
        self._db = db
        self._gate = gate
        self._locks = Locks(db)

    def alone_on(self, source: str) -> AbstractAsyncContextManager[None]:
        """Those who add one site at the same time take turns, and share the first one's answer."""
        return self._locks.hold(site_key(source))

    async def discover(self, source: str, *, fresh: bool = False) -> list[Candidate]:
        """Best first."""
        async with self.alone_on(source):
            remembered = None if fresh else await self._recall(source)
            return _shown(remembered or (await self._find(source, None))[1])

    async def find(self, source: str, *, fresh: bool) -> tuple[Found, list[Candidate]]:
        """The best feed, and the others. For a caller that is `alone_on` the source."""
        best, listed = await self._find(source, None if fresh else await self._recall(source))
        return best, _shown(listed[1:])

    def search(
        self, source: str, visit: Visit, first_answer: Response | FetchError | None = None
    ) -> Search:
        return Search(self._settings, self._db, self._gate, source, visit, first_answer)

    async def _recall(self, source: str) -> list[Candidate] | None:
        answer = await keyvalue.get(self._db, site_key(source))
        if isinstance(answer, str):
            raise NoFeedFound(Cause.NOT_A_FEED, answer)
        return [Candidate(**candidate) for candidate in answer] if answer else None

    async def _find(
        self, source: str, remembered: list[Candidate] | None
    ) -> tuple[Found, list[Candidate]]:
        key, settings = site_key(source), self._settings
        search = self.search(source, Visit(most_requests=MAX_REQUESTS))
        try:
            found = await search.run(Url.parse(remembered[0].url) if remembered else None)
        except NoFeedFound as failure:
            if failure.is_final and failure.cause is Cause.NOT_A_FEED:
                lifetime = min(_FAILURE_REMEMBERED, settings.min_interval)
                await keyvalue.put(self._db, key, str(failure), lifetime)
            raise
        listed = [Candidate(feed.url.full, feed.title) for feed in found]
        if search.has_searched:
            await keyvalue.put(self._db, key, list(map(as_dict, listed)), settings.max_interval)
        elif remembered:
            listed += remembered[1:]
        return found[0], listed


def site_key(source: str) -> str:
    return f"discovery {digest(readings(source)[0].full)}"


def _shown(listed: Sequence[Candidate]) -> list[Candidate]:
    return [Candidate(shown(candidate.url), candidate.title) for candidate in listed]
