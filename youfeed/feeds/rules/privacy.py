"""Which addresses may be somebody's secret."""

import re

from youfeed.urls import Url

_SECRET_PARAMETER = re.compile(
    r"[?&][\w-]*(?:token|key|auth|secret|pass|pwd|sig|hash|access|member|user|uid)[\w-]*=", re.I
)


def is_public_page(url: Url) -> bool:
    """A password or a query may open a page that others cannot see."""
    return not url.userinfo and "?" not in url.target


def stays_public(old: Url, new: Url) -> bool:
    """Whether a feed that moves keeps its reasons for being listed: not if it gains a query."""
    return new.target.partition("?")[2] in ("", old.target.partition("?")[2])


def loses_its_secret(old: Url, new: Url) -> bool:
    """As when a members' feed whose subscription has ended redirects to the public one."""

    def has_secret(url: Url) -> bool:
        return bool(url.userinfo or _SECRET_PARAMETER.search(url.target))

    return has_secret(old) and not has_secret(new)


def may_lend_icon(page: Url, addresses: list[Url]) -> bool:
    """Any page can link to any feed, so only the feed's own site may give it an icon."""
    site = "." + page.host.removeprefix("www.")
    return any(f".{address.host}".endswith(site) for address in addresses)
