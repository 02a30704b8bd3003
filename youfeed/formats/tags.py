"""Tells tags from text in HTML of any quality, reading no further than it is asked to."""

import re
from collections.abc import Callable, Iterator

from youfeed.formats.patterns import pattern

BLOCKS = frozenset(
    "address article aside blockquote body br caption center dd details div dl dt figcaption "
    "figure footer h1 h2 h3 h4 h5 h6 header hr html img li main nav ol p pre section summary "
    "table tbody td tfoot th thead tr ul".split()
)
_HIDDEN = frozenset("audio head iframe noscript object script style svg template video xml".split())
KNOWN = (
    BLOCKS
    | _HIDDEN
    | frozenset(
        "a abbr acronym b bdi big button cite code col colgroup del dfn em embed font form i "
        "input ins kbd label link mark meta nobr option param picture q s samp select small "
        "source span strike strong sub sup time track tt u var wbr".split()
    )
)
_CONTAINERS = frozenset("a aside dd div em figcaption figure p section small span td ul".split())
_CLASS = pattern(r"""class\s*+=\s*+["']([^"']{0,500}+)""")
_VALUE_WITH_MARKUP = r'"[^"]{0,500}+"(?=[\s/>])'
_PLAIN_ATTRIBUTES = rf"""(?:[^<>=]++|="[^"<]*+"|='[^'<]*+'|=(?!{_VALUE_WITH_MARKUP}))*+"""
# Only a few values may hold a "<", or a search could run to the end from every one of them.
ATTRIBUTES = rf"{_PLAIN_ATTRIBUTES}(?:={_VALUE_WITH_MARKUP}{_PLAIN_ATTRIBUTES}){{0,4}}+"
_TAG = pattern(rf"<(/?)([A-Za-z][\w:-]*+)((?=[\s/>]){ATTRIBUTES})>|<!--|<[!?][A-Za-z\[][^<>]*+>")
_CUT_TAG = pattern(r"<(?:/[a-z]*+\.*+|[a-z]++\s[^<>=]*+=[^<>]*+)$")


def walk(
    markup: str, only: set[str] | None = None, is_left_out: Callable[[str], object] | None = None
) -> Iterator[tuple[str, str]]:
    """Each run of text, with the name of the tag that ends it: "p", "/p", or "" for none.

    With `only`, other tags are text. `is_left_out` is given the value of an element's class.
    """
    position = 0
    unclosed: set[str] = set()
    while tag := _TAG.search(markup, position):
        name = (tag[2] or "").lower()
        start, position = position, tag.end()
        if not _is_markup(tag, name, only):
            yield markup[start:position], ""
            continue
        yield markup[start : tag.start()], f"{tag[1] or ''}{name}"
        if name in unclosed:
            continue
        if not name or name in _HIDDEN:
            end = _end_of_hidden(tag, name)
        elif is_left_out and name in _CONTAINERS and not tag[1] and is_left_out(_class(tag, name)):
            end = _end_of_element(tag, name)
        else:
            continue
        if end is None:
            unclosed.add(name)
        position = end or position
    if position < len(markup):
        yield _CUT_TAG.sub("", markup[position:]), ""


def _class(tag: re.Match[str], name: str) -> str:
    if name == "figcaption":
        return "caption"
    match = _CLASS.search(tag[3]) if "class" in tag[3] else None
    return match[1] if match else ""


def _end_of_element(tag: re.Match[str], name: str) -> int | None:
    depth = 1
    for edge in re.compile(rf"<(/?){name}(?:\s[^<>]*+)?>", re.I).finditer(tag.string, tag.end()):
        depth += -1 if edge[1] else 1
        if not depth:
            return edge.end()
    return None


def _is_markup(tag: re.Match[str], name: str, only: set[str] | None) -> bool:
    start, end = tag.span()
    if tag.string[start - 1 : start] == "<" and ">" in tag.string[end : end + 1]:
        return False  # <<A presto>> is a quotation.
    if only is not None:
        return name in only
    return not name or name in KNOWN or bool(tag[1]) or "=" in tag[3] or not name.isalnum()


def _end_of_hidden(tag: re.Match[str], name: str) -> int | None:
    """Where text goes on after an element that shows none, or None if it has no end tag."""
    if tag[0] == "<!--":
        closer = "-->"
    elif name and not tag[1] and not tag[3].endswith("/"):
        closer = rf"</{name}\s*>"
    else:
        return tag.end()
    if end := re.compile(closer, re.IGNORECASE).search(tag.string, tag.end()):
        return end.end()
    # What follows an unclosed player is the article; what follows an unclosed script is code.
    return len(tag.string) if name in ("", "script", "style", "svg") else None
