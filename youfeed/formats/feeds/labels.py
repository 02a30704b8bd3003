"""What a feed and its entries are filed under: a language, and categories."""

from functools import lru_cache

from youfeed.formats import text
from youfeed.formats.patterns import pattern

MAX_CATEGORIES = 20
MAX_CATEGORY = 100

_LANGUAGE_TAG = pattern(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?(?![a-z0-9])")
_LANGUAGE_NAMES = {"ita": "it", "italian": "it", "italiano": "it", "eng": "en", "english": "en"}
# What a publishing system files under when its editor chose nothing.
_NO_CATEGORY = frozenset(("", "uncategorized", "uncategorised", "senza categoria"))


def language_tag(written: str) -> str | None:
    """Language, script and region in the spelling of RFC 5646: "it_it" gives "it-IT"."""
    name = written.strip().lower().replace("_", "-")
    match = _LANGUAGE_TAG.match(_LANGUAGE_NAMES.get(name, name))
    if not match:
        return None
    language, script, region = match.groups("")
    return "-".join(filter(None, (language, script.title(), region.upper())))


def categories(written: list[str]) -> tuple[str, ...]:
    found: dict[str, str] = {}
    for label in written[: 5 * MAX_CATEGORIES]:
        if name := _category(label[: 3 * MAX_CATEGORY]):
            found.setdefault(name.casefold(), name)
    return tuple(found.values())[:MAX_CATEGORIES]


@lru_cache(maxsize=1024)
def _category(written: str) -> str | None:
    name = text.from_headline(written, MAX_CATEGORY)
    # An address is a term for machines, such as Blogger's "…/kind#post".
    return None if name.casefold() in _NO_CATEGORY or "://" in name else name
