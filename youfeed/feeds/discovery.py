"""From what a person typed to a site's feeds, with one search for all who ask."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from youfeed.db import keyvalue
from youfeed.db.database import Database
from youfeed.db.locks import Locks
from youfeed.display import as_dict
from youfeed.errors import Cause, FetchError
from youfeed.feeds import sites
from youfeed.feeds.candidates import MAX_CANDIDATES, MAX_REQUESTS, may_have_a_successor
from youfeed.feeds.records import by_id, by_url
from youfeed.feeds.search import SITEMAP_ADVICE, FeedSearch, Found, NoFeedFound, names_a_sitemap
from youfeed.feeds.types import Candidate, Feed
from youfeed.fetch import failures
from youfeed.fetch.failures import (
    INTERRUPTIONS,
    REMEMBERED,
    Memory,
    PastFailure,
    Remembered,
    recall_answer,
    remember_answer,
)
from youfeed.fetch.gate import Gate
from youfeed.fetch.types import Response, Visit
from youfeed.hashing import digest
from youfeed.parsing.links import feed_address
from youfeed.settings import Settings
from youfeed.urls import Url, readings, redact, shown


class Discovered(NamedTuple):
    # Best first.
    feeds: list[Candidate]
    # None for the answer of a search that has just been made.
    memory: Memory | None = None


class Discovery:
    """`fresh` is for an operator, and sets aside all that is remembered."""

    def __init__(self, settings: Settings, db: Database, gate: Gate) -> None:
        self._settings = settings
        self._db = db
        self._gate = gate
        self._locks = Locks(db)

    def alone_on(self, source: str) -> AbstractAsyncContextManager[None]:
        """Those who add one site at the same time take turns, and share the first one's answer."""
        return self._locks.hold(site_key(source))

    def visit(self, *, fresh: bool) -> Visit:
        return Visit(most_requests=MAX_REQUESTS, recalls_since=self._db.now() if fresh else None)

    async def discover(self, source: str, *, fresh: bool = False) -> Discovered:
        async with self.alone_on(source):
            if not fresh and (remembered := await self._recall(source)):
                return remembered._replace(feeds=_shown(remembered.feeds))
            search = self.search(source, self.visit(fresh=fresh))
            found = await self._run(search, source, None, fresh=fresh, checks_all=True)
            if not search.has_searched and not found[0].known:
                await remember_answer(self._db, _key("feed", source), _stored(_listed(found)))
            return Discovered(_shown(await self._all(search, source, found)))

    async def find(
        self, source: str, visit: Visit, *, fresh: bool
    ) -> tuple[Found, list[Candidate]]:
        """The best feed, and the others. For a caller that is `alone_on` the source."""
        remembered = None if fresh else await self._recall(source)
        best = Url.parse(remembered.feeds[0].url) if remembered else None
        search = self.search(source, visit)
        found = await self._run(search, source, best, fresh=fresh)
        others = (await self._all(search, source, found))[1:]
        if remembered and remembered.feeds[1:] and not search.has_searched:
            others = remembered.feeds[1:]
        if remembered and not search.has_searched:
            answer, _ = await recall_answer(self._db, _key("feeds", source)) or ({}, None)
            found[0] = replace(found[0], is_announced=answer.get("announced") == found[0].url.full)
        if not found[0].known:  # It may be private: deleting its follower must leave nothing.
            await keyvalue.delete(self._db, _key("feed", source))
        return found[0], _shown(others)

    async def search_afresh(self, source: str) -> list[Found]:
        """For an operator: all of a page's feeds that the limit of requests allows."""
        async with self.alone_on(source):
            search = self.search(source, self.visit(fresh=True))
            return await self._run(search, source, None, fresh=True, checks_all=True)

    async def find_imported(
        self, feed: Feed, source: str, visit: Visit, first_answer: Response | FetchError
    ) -> Found:
        """The best feed of an imported site, in the poll that has had that answer from it."""
        search = self.search(source, visit)
        found = await search.run(None, first_answer)
        if search.has_searched:
            await self._remember(search, source, found)
            if (home := Url.parse(feed.url)).is_home_page:
                await sites.note_feeds(self._db, home, feed.id, _shown(_listed(found, search)[1:]))
        return found[0]

    def search(self, source: str, visit: Visit) -> FeedSearch:
        return FeedSearch(self._settings, self._db, self._gate, self._locks, source, visit)

    async def _run(
        self,
        search: FeedSearch,
        source: str,
        likely: Url | None,
        *,
        fresh: bool,
        checks_all: bool = False,
    ) -> list[Found]:
        key = _key("no feed", source)
        [past] = await failures.recall_failures(self._db, [key])
        if past and not fresh:
            raise await self._no_feed(source, past)
        try:
            found = await search.run(likely, checks_all=checks_all)
        except NoFeedFound as failure:
            raise await self._after_failure(key, failure, search) from None
        if past:
            await failures.forget_failures(self._db, [key])
        if search.has_searched:
            await self._remember(search, source, found)
        elif search.has_asked and found[0].known:  # By a redirect.
            await remember_answer(self._db, _key("feed", source), {"id": found[0].known.id})
        return found

    async def _remember(self, search: FeedSearch, source: str, found: list[Found]) -> None:
        lifetime = max(REMEMBERED, timedelta(seconds=self._settings.max_interval))
        answer = _stored(_listed(found, search))
        answer["announced"] = found[0].url.full if found[0].is_announced else None
        await remember_answer(self._db, _key("feeds", source), answer, lifetime)

    async def _all(self, search: FeedSearch, source: str, found: list[Found]) -> list[Candidate]:
        """An imported home page names its feed and is not searched again, but has had others."""
        listed, page = _listed(found, search), readings(source)[0]
        if page.is_home_page and found[0].known and not search.has_searched:
            others = await sites.feeds_of(self._db, page)
            listed += [other for other in others if other.url != listed[0].url]
        return listed

    async def _after_failure(
        self, key: str, failure: NoFeedFound, search: FeedSearch
    ) -> NoFeedFound | Remembered:
        if failure.cause in INTERRUPTIONS:
            return failure
        now = self._db.now()
        past = PastFailure.of(failure, now)
        is_news = search.has_searched and search.has_asked
        if is_news:
            await failures.remember_failure(self._db, [key], past)
        if not failure.recalled:
            return failure
        # Each part of the answer has to lapse, but for a feed's back-off that was only passed by.
        until = past.until if is_news else min(max(p.until for p in failure.recalled), past.until)
        oldest = min(recalled.at for recalled in failure.recalled)
        past = past._replace(at=oldest, until=max(until, failure.retry_at or until))
        known = Remembered(failure.message, past, now)
        known.origin = failure.origin
        return known.offering_sitemap() if failure.has_sitemap else known

    async def _no_feed(self, source: str, past: PastFailure) -> Remembered:
        message = f"No feed found for {redact(source)}"
        if past.cause is not Cause.NOT_A_FEED:
            message += f": an address on the way {past.in_words}"
        if await names_a_sitemap(self._gate, readings(source)):
            message += f"; {SITEMAP_ADVICE}"
            return Remembered(message, past, self._db.now()).offering_sitemap()
        return Remembered(message, past, self._db.now())

    async def _recall(self, source: str) -> Discovered | None:
        """The one feed that an address is or redirects to, or else the feeds of its page."""
        for kind in ("feed", "feeds"):
            answer, memory = await recall_answer(self._db, _key(kind, source)) or ({}, None)
            listed = [Candidate(**candidate) for candidate in answer.get("feeds", ())]
            if "id" in answer and (feed := await by_id(self._db, answer["id"])):
                listed = _listed([Found.of_known(feed)])
            if listed and memory and self._db.now() - memory.at >= REMEMBERED:
                best = await by_url(self._db, Url.parse(listed[0].url))
                if best and may_have_a_successor(best):  # It is worth another search by now.
                    return None
            if listed:
                return Discovered(listed, memory)
        return None


def site_key(source: str) -> str:
    url = feed_address(readings(source)[0])
    return f"discovery {digest(url.userinfo + sites.site_of(url) + url.target)}"


def _key(kind: str, source: str) -> str:
    return f"{kind} {digest(feed_address(readings(source)[0]).full)}"


def _listed(found: Sequence[Found], search: FeedSearch | None = None) -> list[Candidate]:
    checked = [Candidate(feed.url.full, feed.title) for feed in found]
    return [*checked, *(search.unchecked if search else ())][:MAX_CANDIDATES]


def _stored(listed: Sequence[Candidate]) -> dict[str, object]:
    return {"feeds": list(map(as_dict, listed))}


def _shown(listed: Sequence[Candidate]) -> list[Candidate]:
    return [replace(candidate, url=shown(candidate.url)) for candidate in listed]
