"""OPML in and out.

Most real exports are not well-formed XML: titles hold bare ampersands, quotes and HTML. A parser
that recovers drops such outlines silently, so outlines are scanned for one by one instead.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lxml import etree

from youfeed.errors import LimitExceeded
from youfeed.parsing.markup import MAX_DEPTH, Element
from youfeed.parsing.patterns import pattern
from youfeed.parsing.text import unescape
from youfeed.parsing.types import Kind, Listed, Subscriptions

MAX_OUTLINE = 100_000
MAX_ATTRIBUTES = 50

_TITLE = "youfeed subscriptions"
_EDGE = pattern(r"<(/?)(?:\w+:)?outline\b", re.IGNORECASE)
# Only between tags: in a title, "<!--" is text.
_COMMENT = pattern(r"(?:^|>)\s*+(<!--)")
_ADDRESS_INSIDE = pattern(r"""\s(?:xml|html)url=["']""", re.IGNORECASE)
_FORBIDDEN = pattern("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_NAME = pattern(r"""(?<![\w:.-])([\w:.-]++)\s*=\s*(["'“”]?)""")
# A quote ends a value only where another attribute or the end of the tag follows.
_AFTER_VALUE = r"""(?=\s*+(?:[\w:.-]++\s*=\s*["'“”]|/?>\s*+(?:$|<)|$)|\s++[\w:.-]++=)"""
_VALUE_ENDS = {
    '"': re.compile(f'"{_AFTER_VALUE}'),
    "'": re.compile(f"'{_AFTER_VALUE}"),
    "“": re.compile(f"[“”]{_AFTER_VALUE}"),
    "”": re.compile(f"[“”]{_AFTER_VALUE}"),
    "": re.compile(r"\s|(?=/?>)|$"),
}


class _Outline(NamedTuple):
    attributes: dict[str, str]
    is_open: bool


def is_opml(text: str) -> bool:
    return bool(re.search(r"<(?:\w+:)?(?:opml|outline)\b", text, re.IGNORECASE))


def read(text: str) -> Subscriptions:
    result = Subscriptions()
    # The open outlines: a folder's name, or None for a feed that has an end tag.
    open_outlines: list[str | None] = []
    line, counted = 1, 0
    text = _without_comments(text)
    # Other programs often escape twice. We do not, so in our own files "&amp;amp;" is meant.
    plain = _unescape_once if f"<title>{_TITLE}</title>" in text[:200] else unescape
    edge = _EDGE.search(text)
    while edge:
        line, counted = line + text.count("\n", counted, edge.start()), edge.start()
        following = _EDGE.search(text, edge.end())
        if edge[1]:
            del open_outlines[-1:]
        else:
            tag = text[edge.end() : following.start() if following else len(text)]
            has_children = following is not None and not following[1]
            _read_outline(
                _attributes(tag[:MAX_OUTLINE], plain), has_children, line, open_outlines, result
            )
        edge = following
    return result


def write(feeds: Iterable[Listed]) -> bytes:
    root = etree.Element("opml", version="2.0")
    etree.SubElement(etree.SubElement(root, "head"), "title").text = _TITLE
    folders: dict[tuple[str, ...], Element] = {(): etree.SubElement(root, "body")}
    for feed in feeds:
        kind = "sitemap" if feed.kind is Kind.SITEMAP else "rss"
        attributes = {"type": kind, "text": feed.title or "", "xmlUrl": feed.source}
        attributes |= {"title": feed.title} if feed.title else {}
        attributes |= {"htmlUrl": feed.site_url} if feed.site_url else {}
        attributes = {name: _FORBIDDEN.sub(" ", value) for name, value in attributes.items()}
        for path in feed.folders or [()]:
            for depth, name in enumerate(path, 1):
                if path[:depth] not in folders:
                    parent = folders[path[: depth - 1]]
                    folders[path[:depth]] = etree.SubElement(
                        parent, "outline", text=_FORBIDDEN.sub(" ", name)
                    )
            etree.SubElement(folders[path], "outline", attributes)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _without_comments(text: str) -> str:
    """Their line breaks stay, and a comment that never ends hides nothing."""
    pieces, done, position = [], 0, 0
    while comment := _COMMENT.search(text, position):
        end = text.find("-->", comment.end())
        if end < 0:
            break
        pieces += [text[done : comment.start(1)], "\n" * text.count("\n", comment.end(), end)]
        done, position = end + 3, end + 2
    return "".join([*pieces, text[done:]])


def _read_outline(
    outline: _Outline,
    has_children: bool,
    line: int,
    open_outlines: list[str | None],
    result: Subscriptions,
) -> None:
    attributes, is_open = outline
    title = attributes.get("title") or attributes.get("text", "")
    site = attributes.get("htmlurl", "")
    kind = attributes.get("type", "").lower()
    source = attributes.get("xmlurl") or attributes.get("feedurl") or attributes.get("url", "")
    # A folder may have a home page, and an empty xmlUrl.
    is_folder = is_open and has_children and not source and kind not in ("rss", "atom")
    source = source or ("" if is_folder else site)
    if open_outlines[-1:] == [None]:
        open_outlines.pop()  # The feed before this one was never closed.
    if kind == "include":
        result.skip(line, source, "it points to another list, and import makes no request")
    elif source:
        folder = tuple(filter(None, open_outlines)) or _category(attributes)
        result.add(
            line, source, title, site, folder, Kind.SITEMAP if kind == "sitemap" else Kind.FEED
        )
    elif not is_folder and ("xmlurl" in attributes or kind in ("rss", "atom") or not is_open):
        result.skip(line, title, "the outline has no feed address")
    if is_open:
        open_outlines.append(title if is_folder else None)
        if len(open_outlines) > MAX_DEPTH:
            raise LimitExceeded(f"its folders are nested more than {MAX_DEPTH} deep")


def _attributes(tag: str, plain: Callable[[str], str]) -> _Outline:
    attributes: dict[str, str] = {}
    position = 0
    for _ in range(MAX_ATTRIBUTES):
        name = _NAME.search(tag, position)
        if name and ">" in tag[position : name.start()]:
            # Either the tag has ended, or HTML in a value only made it seem so.
            address = _ADDRESS_INSIDE.search(tag, position)
            name = _NAME.search(tag, address.start()) if address else None
        if not name:
            break
        end = _VALUE_ENDS[name[2]].search(tag, name.end())
        if not (end := end or re.compile(name[2]).search(tag, name.end())):
            break
        value = tag[name.end() : end.start()]
        # A value that lost its closing quote must not take the feed's address with it.
        if swallowed := _ADDRESS_INSIDE.search(value):
            value, position = value[: swallowed.start()], name.end() + swallowed.start()
        else:
            position = end.end()
        attributes.setdefault(name[1].lower(), plain(value).strip())
    return _Outline(attributes, not tag[position:].partition(">")[0].rstrip().endswith("/"))


def _unescape_once(value: str) -> str:
    return unescape(value, times=1)


def _category(attributes: dict[str, str]) -> tuple[str, ...]:
    return tuple(attributes.get("category", "").partition(",")[0].split("/")[:MAX_DEPTH])
