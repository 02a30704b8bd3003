"""Finds an XML document inside whatever a server sent, and parses it by the gentlest means."""

import re
from dataclasses import dataclass
from typing import TypeAlias

from lxml import etree

from youfeed.errors import FormatError, LimitExceeded
from youfeed.formats import repair
from youfeed.formats.balance import balance
from youfeed.formats.patterns import pattern
from youfeed.hashing import digest

Element: TypeAlias = etree._Element

MAX_DEPTH = 256  # libxml2's own limit
# Counted before parsing, because a tree takes some 150 bytes an element.
MAX_ELEMENTS = 500_000
# Those in scope are copied into every entry that is fingerprinted, as a base is into every link.
MAX_NAMESPACES = 200
MAX_NAMESPACE_LENGTH = 2048

_HIDING_PLACES = {"<!--": "-->", "<script": "</script", "<textarea": "</textarea"}
_DECLARATIONS = pattern(r"xml(?:ns|:base)[^<]*+")
_LONG_DECLARATION = pattern(
    rf"""xml(?:ns|:base)[\w:.-]{{0,99}}+\s*+=\s*+"""
    rf"""(?:"[^"]{{{MAX_NAMESPACE_LENGTH}}}|'[^']{{{MAX_NAMESPACE_LENGTH}}})"""
)
_NAMESPACE_RUN = pattern(r"""(?:xmlns:[\w.-]++\s*+=\s*+(?:"[^"]*+"|'[^']*+')\s*+)++""")
_PROLOG = pattern(r"(?:<\?[^<>]*>\s*|<!--[^<]*?-->\s*|<!DOCTYPE[^<>]*>\s*)*+", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Tree:
    root: Element
    repairs: tuple[str, ...]
    complete: bool


def parse(text: str, roots: str, records: str) -> Tree | None:
    """Parse the first element named like `roots`, if there is one.

    Of a document that was cut off, the whole `records` elements are kept.
    """
    opening = _find_root(text, roots)
    if not opening:
        return None
    prolog, document = text[: opening.start()], text[opening.start() :]
    repairs = []
    if "<!ENTITY" in prolog:
        document = repair.expand_entities(prolog, document)
    elif not _PROLOG.fullmatch(prolog):
        repairs.append("text before the document")
    if len(document) > 2 * MAX_ELEMENTS and document.count("<") > 2 * MAX_ELEMENTS:
        raise LimitExceeded(f"it has more than {MAX_ELEMENTS:,} elements")

    _check_declarations(document)

    end = _find_end(document, opening[1])
    if end is None:
        repairs.append("a cut-off end")
        document = _whole_records(document, records)
    else:
        if not _PROLOG.fullmatch(document[end:].strip()):
            repairs.append("text after the document")
        document = document[:end]
    root, mended = _parse_or_mend(document)
    return Tree(root, (*repairs, *(mended if end else ())), complete=end is not None)


def local_name(element: Element) -> str:
    """The tag without its namespace or an undeclared prefix, in lower case."""
    return str(element.tag).rpartition("}")[2].rpartition(":")[2].lower()


def text_of(element: Element) -> str:
    return ("".join(element.itertext()) if len(element) else element.text or "").strip()


def markup_of(element: Element) -> bytes:
    return etree.tostring(element, encoding="utf-8", with_tail=False)


def fingerprints(elements: list[Element]) -> list[int]:
    for parent in {element.getparent() for element in elements}:
        namespaces = parent.nsmap if parent is not None else {}
        length = sum(len(prefix or "") + len(name) for prefix, name in namespaces.items())
        if len(namespaces) > MAX_NAMESPACES or length > 10 * MAX_NAMESPACE_LENGTH:
            raise LimitExceeded("it declares more namespaces than any feed needs")
    return [digest(markup_of(element)) for element in elements]


def _check_declarations(document: str) -> None:
    for match in _DECLARATIONS.finditer(document):
        if len(tag := match[0]) < MAX_NAMESPACE_LENGTH:
            continue
        if _LONG_DECLARATION.search(tag):
            raise LimitExceeded(f"a namespace or base reaches {MAX_NAMESPACE_LENGTH:,} characters")
        if any(run.count("xmlns:") > MAX_NAMESPACES for run in _NAMESPACE_RUN.findall(tag)):
            raise LimitExceeded(f"an element declares more than {MAX_NAMESPACES} namespaces")


def _find_root(text: str, roots: str) -> re.Match[str] | None:
    wanted = re.compile(
        rf"<((?:[\w-]{{1,30}}:)?(?:{roots}))[\s>/]|<!--|<script|<textarea", re.IGNORECASE
    )
    position = 0
    while match := wanted.search(text, position):
        if match[1]:
            return match
        position = text.find(_HIDING_PLACES[match[0].lower()], match.end())
        if position < 0:
            break
    return None


def _find_end(document: str, root: str) -> int | None:
    # A feed that closes its channel has said everything, even if </rss> is missing.
    for name in (root, root.lower(), *(["channel"] if root.lower() == "rss" else [])):
        # The whole name, or </feedburner:origLink> would pass for the end of an Atom feed.
        if end := re.match(rf".*</{re.escape(name)}\s*+>", document, re.DOTALL):
            return end.end()
    empty = re.match(r"<[^<>]*/>", document)
    return empty.end() if empty else None


def _whole_records(document: str, records: str) -> str:
    whole = re.match(rf".*</(?:\w++:)?(?i:{records})\s*+>", document, re.DOTALL)
    if not whole:
        raise FormatError("it is cut off before the end of its first entry")
    return whole[0]


def _parse_or_mend(document: str) -> tuple[Element, list[str]]:
    if (root := _parse_strictly(document)) is not None:
        return root, []
    document = repair.mend_characters(document)
    if (root := _parse_strictly(document)) is not None:
        return root, ["characters or entities that XML forbids"]
    # Still in recovery mode, which lets undeclared prefixes and odd names through.
    parser = _parser(recover=True)
    try:
        root = etree.fromstring(balance(repair.escape_loose_html(document)).encode(), parser)
    except etree.XMLSyntaxError:
        root = None
    if any("depth" in error.message for error in parser.error_log):
        raise LimitExceeded(f"its elements are nested more than {MAX_DEPTH} deep")
    if root is None:
        raise FormatError("its XML is beyond repair")
    return root, ["malformed markup"]


def _parse_strictly(document: str) -> Element | None:
    try:
        return etree.fromstring(document.encode(), _parser(recover=False))
    except (etree.XMLSyntaxError, UnicodeEncodeError):
        return None


def _parser(*, recover: bool) -> "etree.XMLParser[Element]":
    return etree.XMLParser(
        encoding="utf-8",
        recover=recover,
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
        # Left as it is, an article is copied and not escaped for its fingerprint.
        strip_cdata=False,
    )
