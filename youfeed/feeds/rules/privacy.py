"""What a page may tell of a feed."""

from youfeed.urls import Url


def may_lend_icon(page: Url, addresses: list[Url]) -> bool:
    """Any page can link to any feed, so only the feed's own site may give it an icon."""
    site = "." + page.host.removeprefix("www.")
    return any(f".{address.host}".endswith(site) for address in addresses)
