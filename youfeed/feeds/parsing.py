"""From a response's body to a document, or to the error that says why it is none."""

from functools import partial

from youfeed.errors import Cause, FetchError, FormatError, LimitExceeded
from youfeed.fetch.rules.addresses import may_embed
from youfeed.formats.feeds import read_feed
from youfeed.formats.feeds.document import Document
from youfeed.settings import Settings
from youfeed.threads import compute
from youfeed.urls import Url

_LIGHT_BODY = 300 * 1024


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
