"""From a response to what it says of its feed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from youfeed.context import Context
from youfeed.errors import Cause, FetchError, FormatError, LimitExceeded
from youfeed.fetch.rules import validators
from youfeed.fetch.types import Response
from youfeed.formats.feeds import read_feed
from youfeed.formats.feeds.document import Document
from youfeed.hashing import digest
from youfeed.model import Feed, Validators
from youfeed.urls import Url

_LIGHT_BODY = 300 * 1024


@dataclass(frozen=True)
class Reading:
    response: Response
    validators: Validators
    # Empty when nothing has changed. A sitemap index has a document for each child, by its key.
    documents: Mapping[int | None, Document] = field(default_factory=dict)
    parts: dict[str, Any] | None = None
    # Where discovery found the feed of an imported site.
    found_at: Url | None = None


def is_heavy(body: bytes) -> bool:
    return len(body) > _LIGHT_BODY or body.startswith(b"\x1f\x8b") or b"<!ENTITY" in body[:4096]


async def parse(context: Context, body: bytes, url: Url, content_type: str | None) -> Document:
    settings = context.settings
    read = partial(
        read_feed,
        body,
        str(url),
        content_type,
        excerpt_length=settings.excerpt_length,
        max_body=settings.max_body,
    )
    try:
        return await context.compute(read, is_heavy=is_heavy(body))
    except FormatError as error:
        raise unreadable(url, "a feed", error) from None


def unreadable(url: Url, wanted: str, error: FormatError) -> FetchError:
    if isinstance(error, LimitExceeded):
        return FetchError(Cause.TOO_LARGE, f"{url} is refused: {error}.", status=200)
    return FetchError(Cause.NOT_A_FEED, f"{url} is not {wanted}: {error}.", status=200)


def unchanged(context: Context, feed: Feed, response: Response) -> Reading | None:
    """The reading of a response that need not be parsed. Raises if it is of no use."""
    now, headers = context.db.now(), response.checked().headers
    if response.status == 304:
        if feed.last_success_at is None:
            message = f"{response.url} answered 304 although we have never had its content."
            raise FetchError(Cause.PROTOCOL, message, status=304)
        return Reading(response, validators.after_304(feed.validators, headers, now))
    if feed.validators.body_hash == (body_hash := digest(response.body)):
        return Reading(response, validators.after_feed(headers, body_hash, now))
    return None


def validators_after(
    context: Context, before: Validators, response: Response, *, complete: bool
) -> Validators:
    if not complete:
        return validators.after_partial_feed(before, context.db.now())
    return validators.after_feed(response.headers, digest(response.body), context.db.now())


def of_document(context: Context, feed: Feed, response: Response, document: Document) -> Reading:
    after = validators_after(context, feed.validators, response, complete=document.raw.complete)
    return Reading(response, after, {None: document})
