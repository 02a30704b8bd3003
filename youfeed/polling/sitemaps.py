"""Sitemaps as a source, for a site without a feed whose operator asked for it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from youfeed.db.database import Database
from youfeed.display import as_dict
from youfeed.errors import HOLDS, PAUSES, REFUSALS, Cause, FetchError, FormatError
from youfeed.feeds.known import known_feed
from youfeed.feeds.parsing import is_heavy, unreadable
from youfeed.feeds.types import Feed, PollState
from youfeed.fetch.gate import Gate
from youfeed.fetch.rules.validators import conditions
from youfeed.fetch.types import Purpose, Request, Response, Validators
from youfeed.fetch.verdicts import first_answering, verdict
from youfeed.fetch.visit import Visit
from youfeed.formats import sitemaps
from youfeed.formats.feeds.document import Document
from youfeed.formats.feeds.raw import Item
from youfeed.formats.links import comparable
from youfeed.hashing import digest
from youfeed.polling.rules import readings
from youfeed.polling.types import Reading
from youfeed.threads import compute
from youfeed.urls import Url, redact

# For the sitemap, its children, their redirects and robots.txt together.
REQUESTS_A_POLL = 8
CHILDREN_WATCHED = 4
NEWEST_KEPT = 5000
_ENDS_THE_POLL = {*REFUSALS, *PAUSES}
_NEVER = datetime.min.replace(tzinfo=UTC)


class Sitemaps:
    def __init__(self, db: Database, gate: Gate, excerpt_length: int) -> None:
        self._db = db
        self._gate = gate
        self._excerpt_length = excerpt_length

    async def find(self, source: str, visit: Visit) -> tuple[Url, Reading] | Feed:
        """A site's best sitemap, freshly read, or the feed that follows it already."""
        failure = None
        for url in await locate(self._gate, source, visit):
            most = len(visit.sent) + REQUESTS_A_POLL
            own = replace(visit, most_requests=min(most, visit.most_requests or most))
            try:
                if known := await known_feed(self._db, url, visit):
                    return known
                first = await self.read(await self._gate.fetch(request(url), own), own, None)
            except FetchError as error:
                failure = failure or error
                if error.cause in (*_ENDS_THE_POLL, *HOLDS, Cause.BUSY, Cause.BUDGET):
                    break
            else:
                return first.response.moved_to or url, first
        assert failure is not None
        message = f"No sitemap found for {redact(source)}: {failure}"
        raise FetchError(failure.cause, message, retry_at=failure.retry_at)

    async def read(self, response: Response, visit: Visit, before: PollState | None) -> Reading:
        """A sitemap's pages, or those of an index's children."""
        parts = before.parts or {} if before else {}
        result = readings.unchanged(
            response,
            before.validators.body_hash if before else None,
            has_worked=bool(before and before.last_success_at),
        )
        if not result:
            sitemap = await parse(response)
            if not sitemap.is_index:
                document = await _document(self._excerpt_length, sitemap, response, set())
                return replace(readings.of_document(response, document), parts={})
            result = Reading(response, digest(response.body) if sitemap.pages.complete else None)
            parts = {
                child.url: parts.get(child.url, {}) | {"listed": child.modified}
                for child in _watched(sitemap, response.url)
            }
        return await self._with_children(result, parts, visit) if parts else result

    async def _with_children(self, index: Reading, parts: dict[str, Any], visit: Visit) -> Reading:
        """Read the children that may have changed. An index can stay the same while they do."""
        documents: dict[int | None, Document] = {}
        links: set[str] = set()
        failures = []
        parts = dict(parts)
        for address, part in parts.items():
            if part["listed"] and part["listed"] == part.get("read") and len(part["listed"]) > 10:
                continue  # A date without a time says nothing of the rest of that day.
            before, now = _validators(part), self._db.now()
            try:
                child = request(index.response.url.join(address), conditions(before, now))
                result = await self._read_child(await self._gate.fetch(child, visit), before, links)
            except FetchError as error:
                if error.cause in _ENDS_THE_POLL:
                    raise
                failures.append(error)
                continue
            documents |= {digest(address): document for document in result.documents.values()}
            after = readings.validators_after(before, result, now)
            is_whole = after.body_hash is not None
            parts[address] = part | as_dict(after) | {"read": is_whole and part["listed"]}
        if failures and len(failures) == len(parts):
            raise failures[0]
        return replace(index, documents=documents, parts=parts)

    async def _read_child(self, response: Response, before: Validators, links: set[str]) -> Reading:
        has_worked = before.read_whole_at is not None
        if same := readings.unchanged(response, before.body_hash, has_worked=has_worked):
            return same
        document = await _document(self._excerpt_length, await parse(response), response, links)
        return readings.of_document(response, document)


async def locate(gate: Gate, source: str, visit: Visit) -> list[Url]:
    """Where to look: the address given if it names a file, else those in robots.txt, news first."""
    site = await first_answering(gate.robots, source, visit)
    if site.path.endswith((".xml", ".gz", ".txt")) or "sitemap" in site.target.lower():
        return [site]
    named = (await verdict(gate.robots, site, visit)).sitemaps
    ranked = sorted(named, key=lambda address: not sitemaps.is_news(address))
    return site.join_all(ranked) or [replace(site, target="/sitemap.xml")]


def request(url: Url, headers: Mapping[str, str] | None = None) -> Request:
    return Request(url, Purpose.SITEMAP, headers or {}, max_body=sitemaps.MAX_BYTES)


async def parse(response: Response) -> sitemaps.Sitemap:
    try:
        return await compute(
            lambda: sitemaps.read_sitemap(response.body, str(response.url), response.content_type),
            is_heavy=is_heavy(response.body),
        )
    except FormatError as error:
        raise unreadable(response.url, "a sitemap", error) from None


async def _document(
    excerpt_length: int, sitemap: sitemaps.Sitemap, response: Response, links: set[str]
) -> Document:
    """The newest pages, without those in `links`: a page listed twice is one page."""
    document = Document(sitemap.pages, str(response.url), excerpt_length)

    def date(item: Item) -> datetime:
        return next(filter(None, map(document.date, item.read().dates)), _NEVER)

    def select() -> None:
        items = sitemap.pages.items
        if len(items) > NEWEST_KEPT:
            items = sorted(reversed(items), key=date, reverse=True)[:NEWEST_KEPT]
        sitemap.pages.items = []
        for item in items:
            if (link := comparable(item.read().links[0])) not in links:
                links.add(link)
                sitemap.pages.items.append(item)

    await compute(select, is_heavy=is_heavy(response.body))
    return document


def _watched(index: sitemaps.Sitemap, url: Url) -> list[sitemaps.Child]:
    news = [child for child in index.children if sitemaps.is_news(child.url)]
    return [c for c in (news or index.children)[:CHILDREN_WATCHED] if url.join_all([c.url])]


def _validators(part: dict[str, Any]) -> Validators:
    read_at = part.get("read_whole_at")
    return Validators(
        part.get("etag"),
        part.get("last_modified"),
        part.get("body_hash"),
        datetime.fromisoformat(read_at) if read_at else None,
    )
