"""Which newspaper an entry is from."""

from contextlib import suppress
from urllib.parse import urlsplit

from youfeed.fetch.rules.hosts import registered_domain


def site_of(link: str | None, feed_host: str) -> str:
    """The link's domain, so that sections and aggregators' copies count as the paper itself."""
    host = None
    with suppress(ValueError):
        host = urlsplit(link or "").hostname
    return registered_domain(host or feed_host)
