"""Sitemaps as a source, for a site without a feed whose operator asked for it."""

from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from youfeed.context import Context
from youfeed.errors import HOLDS, PAUSES, REFUSALS, Cause, FetchError, FormatError
from youfeed.feeds.rules.candidates import needs_no_request
from youfeed.feeds.store import records as feeds
from youfeed.fetch.rules.validators import conditions
from youfeed.fetch.types import Request, Response, Visit
from youfeed.fetch.verdicts import first_answering, verdict
from youfeed.formats import sitemaps
from youfeed.formats.feeds.document import Document
from youfeed.formats.feeds.raw import Item
from youfeed.formats.links import comparable
from youfeed.hashing import digest
from youfeed.model import Feed, Purpose, Validators
from youfeed.polling import reading
from youfeed.polling.reading import Reading
from youfeed.urls import Url, redact

# For the sitemap, its children, their redirects and robots.txt together.
REQUESTS_A_POLL = 8
CHILDREN_WATCHED = 4
NEWEST_KEPT = 5000
_ENDS_THE_POLL = {*REFUSALS, *PAUSES}
_NEVER = datetime.min.replace(tzinfo=UTC)


async def find(context: Context, source: str, visit: Visit) -> tuple[Url, Reading] | Feed:
    """A site's best sitemap, freshly read, or the feed that follows it already."""
    failure = None
    for url in await locate(context, source, visit):
        known = await feeds.by_url(context.db, url)
        if known and needs_no_request(known, context.db.now()):
            return known
        try:
            first = await read(context, Feed(0, url.full), visit)
        except FetchError as error:
            failure = failure or error
            if error.cause in (*_ENDS_THE_POLL, *HOLDS, Cause.BUSY, Cause.BUDGET):
                break
        else:
            return first.response.moved_to or url, first
    assert failure is not None
    message = f"No sitemap found for {redact(source)}: {failure}"
    raise FetchError(failure.cause, message, retry_at=failure.retry_at)


async def locate(context: Context, source: str, visit: Visit) -> list[Url]:
    """Where to look: the address given if it names a file, else those in robots.txt, news first."""
    site = await first_answering(context, source, visit)
    if site.path.endswith((".xml", ".gz", ".txt")) or "sitemap" in site.target.lower():
        return [site]
    named = (await verdict(context, site, visit))["sitemaps"]
    ranked = sorted(named, key=lambda address: not sitemaps.is_news(address))
    return site.join_all(ranked) or [replace(site, target="/sitemap.xml")]


async def read(context: Context, feed: Feed, visit: Visit) -> Reading:
    most = len(visit.sent) + REQUESTS_A_POLL
    visit = replace(visit, most_requests=min(most, visit.most_requests or most))
    response = await fetch(context, Url.parse(feed.url), feed.validators, visit)
    parts = feed.parts or {}
    if not (result := reading.unchanged(context, feed, response)):
        sitemap = await parse(context, response)
        if not sitemap.is_index:
            document = await _document(context, sitemap, response, set())
            return replace(reading.of_document(context, feed, response, document), parts={})
        complete = sitemap.pages.complete
        result = Reading(
            response,
            reading.validators_after(context, feed.validators, response, complete=complete),
        )
        parts = {
            child.url: parts.get(child.url, {}) | {"listed": child.modified}
            for child in _watched(sitemap, response.url)
        }
    return await _with_children(context, result, parts, visit) if parts else result


async def fetch(context: Context, url: Url, validators: Validators, visit: Visit) -> Response:
    headers = conditions(validators, context.db.now())
    request = Request(url, Purpose.SITEMAP, headers, max_body=sitemaps.MAX_BYTES)
    return (await context.gate.fetch(request, visit)).checked()


async def parse(context: Context, response: Response) -> sitemaps.Sitemap:
    try:
        return await context.compute(
            lambda: sitemaps.read_sitemap(response.body, str(response.url), response.content_type),
            is_heavy=reading.is_heavy(response.body),
        )
    except FormatError as error:
        raise reading.unreadable(response.url, "a sitemap", error) from None


async def _with_children(
    context: Context, index: Reading, parts: dict[str, Any], visit: Visit
) -> Reading:
    """Read the children that may have changed. An index can stay the same while they do."""
    documents: dict[int | None, Document] = {}
    links: set[str] = set()
    failures = []
    parts = dict(parts)
    for address, part in parts.items():
        if part["listed"] and part["listed"] == part.get("read") and len(part["listed"]) > 10:
            continue  # A date without a time says nothing of the rest of that day.
        before = _validators(part)
        try:
            response = await fetch(context, index.response.url.join(address), before, visit)
            child = Feed(0, address, validators=before, last_success_at=before.read_whole_at)
            if not (result := reading.unchanged(context, child, response)):
                document = await _document(context, await parse(context, response), response, links)
                documents[digest(address)] = document
                result = reading.of_document(context, child, response, document)
        except FetchError as error:
            if error.cause in _ENDS_THE_POLL:
                raise
            failures.append(error)
            continue
        is_whole = result.validators.body_hash is not None
        parts[address] = part | asdict(result.validators) | {"read": is_whole and part["listed"]}
    if failures and len(failures) == len(parts):
        raise failures[0]
    return replace(index, documents=documents, parts=parts)


async def _document(
    context: Context, sitemap: sitemaps.Sitemap, response: Response, links: set[str]
) -> Document:
    """The newest pages, without those in `links`: a page listed twice is one page."""
    document = Document(sitemap.pages, str(response.url), context.settings.excerpt_length)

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

    await context.compute(select, is_heavy=reading.is_heavy(response.body))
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
