"""What a response says of its feed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from youfeed.entries.entry import UNCONFIRMED
from youfeed.entries.identity import Stored
from youfeed.errors import Cause, FetchError, FormatError, LimitExceeded
from youfeed.fetch import responses
from youfeed.fetch.resolver import may_embed
from youfeed.fetch.types import Response, Validators
from youfeed.hashing import digest
from youfeed.parsing.document import Document
from youfeed.parsing.feeds import read_feed
from youfeed.parsing.links import feed_address
from youfeed.parsing.pages import WebPage, looks_like_html, read_page
from youfeed.settings import Settings
from youfeed.threads import compute
from youfeed.urls import Url

_LIGHT_BODY = 300 * 1024


@dataclass(frozen=True)
class Reading:
    """An answer that we could use."""

    response: Response
    # None for a 304, and for a document that may lack entries.
    body_hash: int | None = None
    # Empty when nothing has changed. A sitemap index has a document for each child, by its key.
    documents: Mapping[int | None, Document] = field(default_factory=dict)
    parts: dict[str, Any] | None = None
    # Where discovery found the feed of an imported site.
    found_at: Url | None = None
    # A document has named another address. Validators would keep us from reading that again.
    is_provisional: bool = False

    @property
    def has_news(self) -> bool:
        """Whether anything may have changed since the last reading."""
        return bool(self.documents) or self.parts is not None


def is_heavy(body: bytes) -> bool:
    return len(body) > _LIGHT_BODY or body.startswith(b"\x1f\x8b") or b"<!ENTITY" in body[:4096]


async def parse(settings: Settings, body: bytes, url: Url, content_type: str | None) -> Document:
    read = partial(
        read_feed,
        body,
        str(url),
        content_type,
        excerpt_length=settings.excerpt_length,
        max_body=settings.max_body,
        may_embed=partial(may_embed, allowed=settings.allow_networks),
    )
    try:
        return await compute(read, is_heavy=is_heavy(body))
    except FormatError as error:
        raise unreadable(url, "a feed", error) from None


def unreadable(url: Url, wanted: str, error: FormatError) -> FetchError:
    if isinstance(error, LimitExceeded):
        return FetchError(Cause.TOO_LARGE, f"{url} is refused: {error}.", status=200)
    return FetchError(Cause.NOT_A_FEED, f"{url} is not {wanted}: {error}.", status=200)


def unchanged(response: Response, known_hash: int | None, *, has_worked: bool) -> Reading | None:
    """The reading of a response that need not be parsed. Raises if it is of no use."""
    if response.checked().status == 304:
        if not has_worked:
            message = f"{response.url} answered 304 although we have never had its content."
            raise FetchError(Cause.PROTOCOL, message, status=304)
        return Reading(response)
    return Reading(response, known_hash) if known_hash == digest(response.body) else None


def of_document(response: Response, document: Document) -> Reading:
    body_hash = digest(response.body) if document.raw.complete else None
    is_provisional = bool(onward(response, document.new_url))
    return Reading(response, body_hash, {None: document}, is_provisional=is_provisional)


def onward(response: Response, named: str | None) -> Url | None:
    """The new address that a feed's own names, unless it is one that has just answered."""
    if not named or (response.redirects and not response.moved_to):
        return None
    asked = {feed_address(url) for url in (response.url, *(url for url, _ in response.redirects))}
    urls = map(feed_address, response.url.join_all([named]))
    return next((url for url in urls if url not in asked), None)


async def page_of(response: Response) -> WebPage | None:
    if not looks_like_html(response.body):
        return None
    read = partial(read_page, response.body, str(response.url), response.content_type)
    return await compute(read, is_heavy=True)


def validators_after(before: Validators, reading: Reading, now: datetime) -> Validators:
    headers = reading.response.headers
    if reading.is_provisional:
        return Validators(read_whole_at=now)
    if reading.response.status == 304:
        return responses.after_304(before, headers, now)
    if reading.body_hash is None:
        return responses.after_partial_feed(before, now)
    return responses.after_feed(headers, reading.body_hash, now)


def coverage(reading: Reading) -> Callable[[Stored], bool]:
    """An entry has left its feed only if a complete document should have listed it."""
    whole = {part for part, document in reading.documents.items() if document.raw.complete}
    if None in reading.documents:
        return lambda entry: None in whole or entry.fingerprint == UNCONFIRMED
    watched = {digest(url) for url in reading.parts or ()}
    return lambda entry: entry.part in whole or entry.part not in watched
