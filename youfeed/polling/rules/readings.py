"""What a response says of its feed."""

from collections.abc import Callable
from datetime import datetime

from youfeed.entries.rules.identity import Stored
from youfeed.entries.types import UNCONFIRMED
from youfeed.errors import Cause, FetchError
from youfeed.fetch.rules import validators
from youfeed.fetch.types import Response, Validators
from youfeed.formats.feeds.document import Document
from youfeed.hashing import digest
from youfeed.polling.types import Reading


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
    return Reading(response, body_hash, {None: document})


def validators_after(before: Validators, reading: Reading, now: datetime) -> Validators:
    headers = reading.response.headers
    if reading.response.status == 304:
        return validators.after_304(before, headers, now)
    if reading.body_hash is None:
        return validators.after_partial_feed(before, now)
    return validators.after_feed(headers, reading.body_hash, now)


def coverage(reading: Reading) -> Callable[[Stored], bool]:
    """An entry has left its feed only if a complete document should have listed it."""
    whole = {part for part, document in reading.documents.items() if document.raw.complete}
    if None in reading.documents:
        return lambda entry: None in whole or entry.fingerprint == UNCONFIRMED
    watched = {digest(url) for url in reading.parts or ()}
    return lambda entry: entry.part in whole or entry.part not in watched
