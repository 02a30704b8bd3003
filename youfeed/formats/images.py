"""Tells an entry's picture from pixels, emoji, buttons, placeholders and sound files."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from youfeed.formats.links import absolute
from youfeed.formats.text import ATTRIBUTES, scannable

_TOO_SMALL = frozenset(range(50))
MAX_CANDIDATES = 100
_IMG = re.compile(
    rf"<(?i:(?:amp-)?img\s({ATTRIBUTES})>|video\s({ATTRIBUTES})>|!--(?s:.*?)(?:-->|$))"
)
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]++)\s*+=\s*+(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
# Lazy loaders keep the real picture in one of these, and a stand-in in src.
_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-cfsrc", "src")
_STYLED_SIDE = re.compile(r"(?<![\w-])(?:width|height)\s*:\s*([0-9]{1,5})(?:px|;|$)")
_DECORATION = re.compile(r"emoji|smiley|emoticon|avatar|\bicon\b")
# Every branch starts with a separator, which lets the search skip all other characters.
_NOT_A_PICTURE = re.compile(
    r"/(?:(?:emojis?|twemoji|smilies|smileys|emoticons|avatars?|placeholders?|share-?buttons?)[/@]"
    r"|(?:pixel|spacer|blank|clear|transparent|trans|1x1|1px|beacon|tracker|track|tracking"
    r"|counter|loading|loader|spinner|lazy|grey|gray)(?:\.(?:gif|png|svg|php))?(?:\?|$)"
    r"|emoji\.php|favicon[^/]*+$|~(?:r|ff)/|_/stat\?|(?:piwik|matomo)\.php"
    r"|/(?:pixel|stats)\.(?:wp|wordpress)\.com|plugins/(?:add-to-any|sociable|social)"
    r"|embed/[\w-]++(?:\?|$)|watch\?v=|/player\.vimeo\.com/)"
    r"|[/_-](?:(?:placeholder|segnaposto|no[-_]?(?:image|img|photo|foto|thumb)(?![a-z]{2})"
    r"|default[-_](?:image|thumb))[\w-]{0,20}\.\w{3,4}|1x1\.(?:gif|png))(?:\?|$)"
    r"|[/.](?:(?:gravatar|google-analytics|feedsportal|addtoany|addthis|placeholder|statcounter"
    r"|scorecardresearch|paypalobjects)\.com/|doubleclick\.net/|placehold\.(?:it|co)/|vgwort\.de/"
    r"|facebook\.com/tr[/?]|feedblitz\.com/~/i/)"
    r"|\.(?:mp3|m4a|aac|ogg|oga|opus|wav|flac|mp4|m4v|mov|webm|m3u8|pdf|zip|swf|ico)(?:[?#]|$)"
)
_PICTURE_FILE = re.compile(r"\.(?:jpe?g|png|gif|webp|avif)(?:\?|$)", re.IGNORECASE)


class Picture(NamedTuple):
    url: str
    width: int | None = None
    height: int | None = None
    # What a relative address is relative to, where that is not the entry's own base.
    base: str | None = None


def first_real(pictures: Iterable[Picture], base: str) -> str | None:
    for picture in islice(pictures, MAX_CANDIDATES):
        if picture.width in _TOO_SMALL or picture.height in _TOO_SMALL:
            continue
        url = absolute(picture.url, picture.base or base)
        if url and not _NOT_A_PICTURE.search(url.lower()):
            return url
    return None


def is_picture(url: str, media_type: str) -> bool:
    """Whether an attachment is a picture, by its type or, failing one, its file name."""
    kind = media_type.strip().lower().partition("/")[0]
    return kind == "image" or (kind not in ("audio", "video") and bool(_PICTURE_FILE.search(url)))


def in_html(markup: str, base: str | None = None) -> Iterator[Picture]:
    for tag in islice(_IMG.finditer(scannable(markup)), MAX_CANDIDATES):
        attributes = {
            name.lower(): "".join(values)
            for name, *values in _ATTRIBUTE.findall(tag[1] or tag[2] or "")
        }
        style = attributes.get("style", "").lower()
        if (
            _DECORATION.search(attributes.get("class", "").lower())
            or re.search(r"display\s*:\s*none", style)
            or any(int(side) in _TOO_SMALL for side in _STYLED_SIDE.findall(style))
        ):
            continue
        sources = [attributes.get(name, "") for name in (_SOURCES if tag[1] else ("poster",))]
        sources.append(_widest(attributes.get("data-srcset") or attributes.get("srcset", "")))
        width, height = pixels(attributes.get("width")), pixels(attributes.get("height"))
        for source in filter(None, sources):
            yield Picture(re.sub(r"&#?\w{2,6};", _unescape, source), width, height, base)


def pixels(text: str | None) -> int | None:
    if not text:
        return None
    match = re.fullmatch(r"\s*([0-9]{1,6})(?:px)?\s*", text) if text else None
    return int(match[1]) if match else None


def _widest(srcset: str) -> str:
    choices = re.findall(r"([^\s,]\S*)(?<!,)(?:\s+([0-9]{1,5})[0-9.]*+[wx])?", srcset[:4000])
    return str(max(choices, key=lambda choice: int(choice[1] or 0))[0]) if choices else ""


def _unescape(match: re.Match[str]) -> str:
    return html.unescape(match[0])
