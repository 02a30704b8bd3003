"""Turns the text of broken XML into text that a parser accepts.

Every search here is linear: a hostile document must not cost more than a large one.
"""

import html
import re
from collections.abc import Iterator
from html.entities import html5

from youfeed.errors import LimitExceeded

MAX_ENTITY_LENGTH = 4096
MAX_ENTITY_GROWTH = 256 * 1024

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_AMPERSAND = re.compile(
    r"&(?!(?:amp|lt|gt|quot|apos);)(?:(#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|\w{1,32});)?"
)
_SURROGATE_PAIR = re.compile(
    r"&#(5[56][0-9]{3}|[xX][dD][89abAB]\w\w);&#(5[67][0-9]{3}|[xX][dD]\w{3});"
)
_STRAY_BRACKET = re.compile(r"<(?!/?[A-Za-z_][\w:.-]*+(?:\s[^<>]*+)?/?>|!--|\?)")
_INNER_PROLOG = re.compile(r"<\?xml\s[^<>]*>|<!DOCTYPE[^<>]*>", re.IGNORECASE)
_LAST_OPENED = re.compile(r"<([\w:]+)[^<>]*>\s*$")
_ENTITY_DECLARATION = re.compile(r"""<!ENTITY\s+([\w.-]+)\s+(?:"([^"]*+)"|'([^']*+)')?""")
_ENTITY_REFERENCE = re.compile(r"&([\w.-]{1,64});")
_ITEM_EDGE = re.compile(r"</?(?:item|entry)[\s>]")
_TEXT_ELEMENT = re.compile(
    r"<((?:\w+:)?(?:title|description|encoded|summary|content|author|creator))"
    r"(?:\s[^<>]*+)?(?<!/)>"
)


def expand_entities(prolog: str, document: str) -> str:
    """Apply a DTD's own entities, within limits. External ones are never fetched."""
    entities: dict[str, str] = {}

    def expand(text: str, limit: int) -> str:
        growth = 0

        def value(match: re.Match[str]) -> str:
            nonlocal growth
            found = entities.get(match[1], match[0])
            growth += len(found) - len(match[0])
            if growth > limit:
                raise LimitExceeded(f"its DTD entities expand to more than {limit:,} characters")
            return found

        return _ENTITY_REFERENCE.sub(value, text)

    for name, double_quoted, single_quoted in _ENTITY_DECLARATION.findall(prolog):
        entities[name] = expand(double_quoted or single_quoted, MAX_ENTITY_LENGTH)
    return expand(document, MAX_ENTITY_GROWTH)


def mend_characters(text: str) -> str:
    """Mend forbidden characters, entities, stray brackets and unclosed CDATA sections."""
    return "".join(
        html.escape(piece, quote=False) if is_cdata else _mend_markup(piece)
        for piece, is_cdata in _split_at_cdata(_FORBIDDEN.sub("", text))
    )


def escape_loose_html(text: str) -> str:
    """Escape HTML that was pasted into text elements, where one `<br>` would swallow the rest."""
    pieces, done, item_end = [], 0, 0
    closers: dict[str, int] = {}
    for opening in _TEXT_ELEMENT.finditer(text):
        name, start = opening[1], opening.end()
        if start <= done or name in ("media:content", "atom:author") or closers.get(name) == -1:
            continue
        if closers.get(name, 0) < start:
            closers[name] = text.find(f"</{name}>", start)
        end = closers[name]
        if item_end < start:
            edge = _ITEM_EDGE.search(text, start)
            item_end = edge.start() if edge else len(text)
        if not 0 <= end <= item_end:
            continue
        inner = text[start:end]
        is_atom_person = name == "author" and "<name" in inner
        pieces += [text[done:start], inner if is_atom_person else inner.replace("<", "&lt;")]
        done = end
    return "".join([*pieces, text[done:]])


def _split_at_cdata(text: str) -> Iterator[tuple[str, bool]]:
    before, *sections = text.split("<![CDATA[")
    yield before, False
    for section in sections:
        content, closed, after = section.partition("]]>")
        if not closed:
            # It ends where the element around it does.
            parent = _LAST_OPENED.search(before[-200:])
            content, closer, after = section.partition(f"</{parent[1]}>" if parent else "\x00")
            after = closer + after
        yield content, True
        yield after, False
        before = after


def _mend_markup(text: str) -> str:
    text = _INNER_PROLOG.sub("", text).replace("]]>", "")
    text = _AMPERSAND.sub(_mend_reference, _SURROGATE_PAIR.sub(_join_surrogates, text))
    return _STRAY_BRACKET.sub("&lt;", text)


def _mend_reference(match: re.Match[str]) -> str:
    name = match[1]
    if name and (name.startswith("#") or f"{name};" in html5):
        return html.escape(_FORBIDDEN.sub("", html.unescape(match[0]).replace("\ufffd", "")))
    return "&amp;" + match[0][1:]


def _join_surrogates(match: re.Match[str]) -> str:
    try:
        halves = [int(half[1:], 16) if half[0] in "xX" else int(half) for half in match.groups()]
        return "".join(map(chr, halves)).encode("utf-16", "surrogatepass").decode("utf-16")
    except ValueError:
        return match[0]
