"""An entry's byline: names, and nothing else."""

from functools import lru_cache

from youfeed.formats import boilerplate, text
from youfeed.formats.patterns import pattern

MAX_AUTHOR = 200

_EMAIL_AND_NAME = pattern(r"\S+@\S+\s*\((.*)\)|(.+?)\s*[(<]\S+@\S+[)>]")


def byline(authors: list[str]) -> str | None:
    # Cached, because a few authors write most of a feed.
    return _joined(tuple(author[: 3 * MAX_AUTHOR] for author in authors[:20]))


@lru_cache(maxsize=256)
def _joined(authors: tuple[str, ...]) -> str | None:
    names: list[str] = []
    for author in authors:
        if sum(map(len, names)) > MAX_AUTHOR:
            break
        names.append(_name(author))
    return text.shorten(", ".join(dict.fromkeys(filter(None, names))), MAX_AUTHOR) or None


def _name(written: str) -> str:
    name = text.from_headline(written, MAX_AUTHOR)
    if "@" in name and (match := _EMAIL_AND_NAME.fullmatch(name)):
        name = (match[1] or match[2] or "").strip('" ')
    if prefix := boilerplate.BYLINE_PREFIX.match(name):
        name = name[prefix.end() :]
    return "" if boilerplate.NO_AUTHOR.fullmatch(name) else name
