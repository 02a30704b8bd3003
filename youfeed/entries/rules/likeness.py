"""Whether two links or two excerpts that are not equal are still the same article's."""

import re
from difflib import SequenceMatcher

from youfeed.formats.links import comparable

_SLUG_LIKENESS = 0.85
_SLUG_LENGTH = 200
_CUT_END = 60


def same_page(link: str, other: str) -> bool:
    """On whatever host: sites answer as "www.", "m." or a mirror by turns."""
    return bool(page := _page(link)) and page == _page(other)


def similar_slug(link: str, other: str) -> bool:
    """As after a typing error is corrected. Another number is another article."""
    first, second = (_page(each).rpartition("/")[2][:_SLUG_LENGTH] for each in (link, other))
    return (
        bool(first and second)
        and re.findall(r"\d+", _page(link)) == re.findall(r"\d+", _page(other))
        and SequenceMatcher(None, first, second, autojunk=False).ratio() >= _SLUG_LIKENESS
    )


def same_text(excerpt: str | None, stored: str | None) -> bool:
    """One holds the other, as when the stored one has a footer or a caption, or another length."""
    if not excerpt or not stored:
        return False
    new, old = excerpt.removesuffix("…"), stored.removesuffix("…")
    return new in old or old in new or (old != stored and old[-_CUT_END:] in new)


def _page(link: str) -> str:
    return comparable(link).partition("/")[2]
