"""Tells a story's picture from pixels, emoji, buttons, placeholders and sound files."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from youfeed.formats.links import absolute
from youfeed.formats.text import ATTRIBUTES, MAX_SCAN, unescaped_markup

_SMALLEST_SIDE = 50
_IMG = re.compile(rf"<(?:amp-)?img\s({ATTRIBUTES})>|<video\s({ATTRIBUTES})>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([\w-]{1,40})\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
# Lazy loaders keep the real picture in one of these, and a stand-in in src.
_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "src", "poster")
_STYLED_SIDE = re.compile(r"(?<![\w-])(?:width|height)\s*:\s*([0-9]{1,5})(?:px|;|$)")
_DECORATION = re.compile(r"emoji|smiley|emoticon|avatar|\bicon\b")
_NOT_A_PICTURE = re.compile(
    r"/(?:emojis?|twemoji|smilies|smileys|emoticons|avatars?|share-?buttons?)[/@]"
    r"|/(?:pixel|spacer|blank|clear|transparent|trans|1x1|1px|beacon|tracker|track|tracking"
    r"|counter|loading|loader|spinner|lazy|grey|gray)(?:\.(?:gif|png|svg|php))?(?:\?|$)"
    r"|[/_-](?:placeholder|no-?image|no_image|no-?photo|nofoto|default-(?:image|thumb\w*)|1x1)"
    r"[\w-]{0,20}\.\w{3,4}(?:\?|$)"
    r"|/favicon[^/]*$|/~(?:r|ff)/|/_/stat\?|gravatar\.com/|//(?:pixel|stats)\.(?:wp|wordpress)\.com"
    r"|doubleclick\.net/|google-analytics\.com/|feedsportal\.com/|/(?:piwik|matomo)\.php"
    r"|\.met\.vgwort\.de/|facebook\.com/tr[/?]"
    r"|\.(?:mp3|m4a|aac|ogg|oga|opus|wav|flac|mp4|m4v|mov|webm|m3u8|pdf|zip|swf|ico)(?:\?|$)"
)
_PICTURE_FILE = re.compile(r"\.(?:jpe?g|png|gif|webp|avif)(?:\?|$)", re.IGNORECASE)


class Picture(NamedTuple):
    url: str
    width: int | None = None
    height: int | None = None


def first_real(pictures: Iterable[Picture], base: str) -> str | None:
    for picture in pictures:
        sides = (picture.width, picture.height)
        if any(side is not None and side < _SMALLEST_SIDE for side in sides):
            continue
        url = absolute(picture.url, base)
        if url and not _NOT_A_PICTURE.search(url.lower()):
            return url
    return None


def is_picture(url: str, media_type: str) -> bool:
    """Whether an attachment is a picture, by its type or, failing one, its file name."""
    kind = media_type.strip().lower().partition("/")[0]
    return kind == "image" or (kind not in ("audio", "video") and bool(_PICTURE_FILE.search(url)))


def in_html(markup: str) -> Iterator[Picture]:
    for tag in _IMG.finditer(unescaped_markup(markup[:MAX_SCAN])):
        attributes = {
            name.lower(): "".join(values)
            for name, *values in _ATTRIBUTE.findall((tag[1] or tag[2] or "")[:10_000])
        }
        style = attributes.get("style", "").lower()
        if (
            _DECORATION.search(attributes.get("class", "").lower())
            or re.search(r"display\s*:\s*none", style)
            or any(int(side) < _SMALLEST_SIDE for side in _STYLED_SIDE.findall(style))
        ):
            continue
        sources = [attributes.get(name, "") for name in (_SOURCES if tag[1] else ("poster",))]
        sources.append(_widest(attributes.get("data-srcset") or attributes.get("srcset", "")))
        width, height = pixels(attributes.get("width")), pixels(attributes.get("height"))
        for source in filter(None, sources):
            yield Picture(re.sub(r"&#?\w{2,6};", _unescape, source), width, height)


def pixels(text: str | None) -> int | None:
    match = re.fullmatch(r"\s*([0-9]{1,6})(?:px)?\s*", text or "")
    return int(match[1]) if match else None


def _widest(srcset: str) -> str:
    choices = re.findall(r"(?:^|,)\s*(\S+)(?:\s+([0-9]{1,5})[0-9.]*[wx])?", srcset[:4000])
    return str(max(choices, key=lambda choice: int(choice[1] or 0))[0]) if choices else ""


def _unescape(match: re.Match[str]) -> str:
    return html.unescape(match[0])
