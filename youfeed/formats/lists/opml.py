"""OPML in and out.

Most real exports are not well-formed XML: titles hold bare ampersands, quotes and HTML. A parser
that recovers drops such outlines silently, so outlines are scanned for one by one instead.
"""

import re
from collections.abc import Iterable

from lxml import etree

from youfeed.errors import LimitExceeded
from youfeed.formats.lists.rows import Subscriptions
from youfeed.formats.markup import MAX_DEPTH, Element
from youfeed.formats.text import unescape
from youfeed.model import Kind, Listed

_EDGE = re.compile(r"<!--|<(/?)(?:\w+:)?outline\b", re.IGNORECASE)
_NAME = re.compile(r"""(?<![\w:.-])([\w:.-]++)\s*=\s*(["'“”]?)""")
# A quote ends a value only where another attribute or the end of the tag follows.
_AFTER_VALUE = r"""(?=\s*+(?:[\w:.-]++\s*=\s*["'“”]|/?>\s*+(?:$|<)|$)|\s++[\w:.-]++=)"""
_VALUE_ENDS = {
    '"': re.compile(f'"{_AFTER_VALUE}'),
    "'": re.compile(f"'{_AFTER_VALUE}"),
    "“": re.compile(f"[“”]{_AFTER_VALUE}"),
    "”": re.compile(f"[“”]{_AFTER_VALUE}"),
    "": re.compile(r"\s|(?=/?>)|$"),
}


def is_opml(text: str) -> bool:
    return bool(re.search(r"<(?:\w+:)?(?:opml|outline)\b", text, re.IGNORECASE))


def read(text: str) -> Subscriptions:
    result = Subscriptions()
    # The open outlines: a folder's name, or None for a feed that has an end tag.
    open_outlines: list[str | None] = []
    line, counted = 1, 0
    edge = _EDGE.search(text)
    while edge:
        line, counted = line + text.count("\n", counted, edge.start()), edge.start()
        if edge[0] == "<!--":
            end = text.find("-->", edge.end())
            edge = _EDGE.search(text, end) if end >= 0 else None
            continue
        following = _EDGE.search(text, edge.end())
        if edge[1]:
            del open_outlines[-1:]
        else:
            tag = text[edge.end() : following.start() if following else len(text)]
            _read_outline(tag, line, open_outlines, result)
        edge = following
    return result


def write(feeds: Iterable[Listed]) -> bytes:
    root = etree.Element("opml", version="2.0")
    etree.SubElement(etree.SubElement(root, "head"), "title").text = "youfeed subscriptions"
    folders: dict[tuple[str, ...], Element] = {(): etree.SubElement(root, "body")}
    for feed in feeds:
        kind = "sitemap" if feed.kind is Kind.SITEMAP else "rss"
        attributes = {"type": kind, "text": feed.title or "", "xmlUrl": feed.source}
        attributes |= {"title": feed.title} if feed.title else {}
        attributes |= {"htmlUrl": feed.site_url} if feed.site_url else {}
        for path in feed.folders or [()]:
            for depth, name in enumerate(path, 1):
                if path[:depth] not in folders:
                    parent = folders[path[: depth - 1]]
                    folders[path[:depth]] = etree.SubElement(parent, "outline", text=name)
            etree.SubElement(folders[path], "outline", attributes)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _read_outline(
    tag: str, line: int, open_outlines: list[str | None], result: Subscriptions
) -> None:
    attributes, rest = _attributes(tag[:100_000])
    title = attributes.get("title") or attributes.get("text", "")
    site = attributes.get("htmlurl", "")
    kind = attributes.get("type", "").lower()
    source = attributes.get("xmlurl") or attributes.get("url") or site
    is_open = not rest.lstrip().startswith("/")
    if source and open_outlines[-1:] == [None]:
        open_outlines.pop()  # The feed before this one was never closed.
    if kind == "include":
        result.skip(line, source, "it points to another list, and import makes no request")
    elif source:
        folder = tuple(filter(None, open_outlines)) or _category(attributes)
        result.add(
            line, source, title, site, folder, Kind.SITEMAP if kind == "sitemap" else Kind.FEED
        )
    elif "xmlurl" in tag.lower() or kind in ("rss", "atom") or not is_open:
        result.skip(line, title, "the outline has no feed address")
    if is_open:
        open_outlines.append(None if source else title)
        if len(open_outlines) > MAX_DEPTH:
            raise LimitExceeded(f"its folders are nested more than {MAX_DEPTH} deep")


def _attributes(tag: str) -> tuple[dict[str, str], str]:
    """The attributes, and what follows the last of them."""
    attributes: dict[str, str] = {}
    position = 0
    while (name := _NAME.search(tag, position)) and ">" not in tag[position : name.start()]:
        end = _VALUE_ENDS[name[2]].search(tag, name.end())
        if not (end := end or re.compile(name[2]).search(tag, name.end())):
            break
        attributes.setdefault(name[1].lower(), unescape(tag[name.end() : end.start()]).strip())
        position = end.end()
    return attributes, tag[position:]


def _category(attributes: dict[str, str]) -> tuple[str, ...]:
    return tuple(attributes.get("category", "").partition(",")[0].split("/"))
