"""Turns the text of broken XML into text that a parser accepts.

Every search here is linear: a hostile document must not cost more than a large one.
"""

import html
import re
from collections.abc import Iterator
from html.entities import html5

from youfeed.errors import LimitExceeded
from youfeed.formats.patterns import pattern

MAX_ENTITIES = 5000
MAX_ENTITY_LENGTH = 4096
MAX_ENTITY_GROWTH = 256 * 1024

_FORBIDDEN = pattern("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NAME = r"(#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|\w{1,32});"
_BARE_AMPERSAND = pattern(rf"&(?!{_NAME})")
_REFERENCE = pattern(rf"&(?!(?:amp|lt|gt|quot|apos);){_NAME}")
_SURROGATE_PAIR = pattern(
    r"&#(5[56][0-9]{3}|[xX][dD][89abAB]\w\w);&#(5[67][0-9]{3}|[xX][dD]\w{3});"
)
_STRAY_BRACKET = pattern(r"<(?!/?[A-Za-z_][\w:.-]*+(?:\s[^<>]*+)?/?>)")
_INSTRUCTION = pattern(r"<\?[A-Za-z][^<>]*+>|<!DOCTYPE[^<>]*+>", re.IGNORECASE)
_BRACKETS_IN_A_VALUE = pattern(r'="[^"<>]*+[<>][^"=]{0,500}+"(?=\s++[\w:-]++=|\s*+/?>)')
_LAST_OPENED = pattern(r"<([\w:]++)[^<>]*+>\s*+$")
_ENTITY_DECLARATION = pattern(r"""<!ENTITY\s+([\w.-]+)\s+(?:"([^"]*+)"|'([^']*+)')?""")
_ENTITY_REFERENCE = pattern(r"&([\w.-]{1,64});")
_ITEM_EDGE = pattern(r"</?(?:item|entry)[\s>]")
_TEXT_ELEMENT = pattern(
    r"<((?:\w++:)?(?:title|subtitle|description|encoded|summary|content|author|creator))"
    r"(?:\s[^<>]*+)?(?<!/)>"
)


def expand_entities(prolog: str, document: str) -> str:
    """Apply a DTD's own entities, within limits. External ones are never fetched."""
    entities: dict[str, str] = {}
    declarations = _ENTITY_DECLARATION.findall(prolog)
    if len(declarations) > MAX_ENTITIES:
        raise LimitExceeded(f"its DTD declares more than {MAX_ENTITIES:,} entities")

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

    for name, double_quoted, single_quoted in declarations:
        entities[name] = expand(double_quoted or single_quoted, MAX_ENTITY_LENGTH)
    return expand(document, MAX_ENTITY_GROWTH)


def mend_characters(text: str) -> str:
    """Mend forbidden characters, entities, stray brackets and unclosed CDATA sections."""
    # Word processors break lines and pages with these two, so they part words.
    text = text.replace("\x0b", " ").replace("\x0c", " ")
    pieces = _split_at_cdata(_FORBIDDEN.sub("", text))
    return _mend_markup(
        "".join(html.escape(piece, quote=False) if cdata else piece for piece, cdata in pieces)
    )


def escape_loose_html(text: str) -> str:
    """Escape HTML that was pasted into text elements, where one `<br>` would swallow the rest."""
    pieces, done, item_end = [], 0, 0
    unclosed: set[str] = set()
    for opening in _TEXT_ELEMENT.finditer(text):
        name, start = opening[1], opening.end()
        if start <= done or name in ("media:content", "atom:author"):
            continue
        if item_end < start:
            edge = _ITEM_EDGE.search(text, start)
            item_end = edge.start() if edge else len(text)
            unclosed.clear()
        if name in unclosed or len(unclosed) > 10:
            continue
        end = text.find(f"</{name}>", start, item_end)
        if end < 0:
            unclosed.add(name)
            continue
        inner = text[start:end]
        is_atom_person = name == "author" and re.search(r"<(?:\w+:)?(?:name|email)\b", inner)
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
    text = _INSTRUCTION.sub("", _without_comments(text)).replace("]]>", "")
    text = _BARE_AMPERSAND.sub("&amp;", _SURROGATE_PAIR.sub(_join_surrogates, text))
    text = _REFERENCE.sub(_mend_reference, text)
    text = _BRACKETS_IN_A_VALUE.sub(_escape_brackets, text)
    return _STRAY_BRACKET.sub("&lt;", text)


def _without_comments(text: str) -> str:
    """An opening with no end is kept as text, and does not swallow the entries after it."""
    first, *openings = text.split("<!--")
    return first + "".join(
        piece.partition("-->")[2] if "-->" in piece else f"&lt;!--{piece}" for piece in openings
    )


def _escape_brackets(match: re.Match[str]) -> str:
    return match[0].replace("<", "&lt;").replace(">", "&gt;")


def _mend_reference(match: re.Match[str]) -> str:
    name = match[1]
    if name.startswith("#") or f"{name};" in html5:
        return html.escape(_FORBIDDEN.sub("", html.unescape(match[0]).replace("\ufffd", "")))
    return f"&amp;{name};"


def _join_surrogates(match: re.Match[str]) -> str:
    try:
        halves = [int(half[1:], 16) if half[0] in "xX" else int(half) for half in match.groups()]
        return "".join(map(chr, halves)).encode("utf-16", "surrogatepass").decode("utf-16")
    except ValueError:
        return match[0]
