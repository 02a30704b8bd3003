"""HTML of any quality to one line of plain text."""

import html
import re
import unicodedata
from functools import lru_cache
from html.entities import html5

from youfeed.formats.encoding import CP1252

# How far into an article we look for its first words and its picture.
MAX_SCAN = 200_000

_BLOCKS = frozenset(
    "address article aside blockquote body br caption center dd details div dl dt figcaption "
    "figure footer h1 h2 h3 h4 h5 h6 header hr html img li main nav ol p pre section summary "
    "table tbody td tfoot th thead tr ul".split()
)
_HIDDEN = frozenset("audio head iframe noscript object script style svg template video xml".split())
_KNOWN = (
    _BLOCKS
    | _HIDDEN
    | frozenset(
        "a abbr acronym b bdi big button cite code col colgroup del dfn em embed font form i "
        "input ins kbd label link mark meta nobr option param picture q s samp select small "
        "source span strike strong sub sup time track tt u var wbr".split()
    )
)
_VALUE_WITH_MARKUP = r'"[^"]{0,500}+"(?=[\s/>])'
_PLAIN_ATTRIBUTES = rf"""(?:[^<>=]++|="[^"<]*+"|='[^'<]*+'|=(?!{_VALUE_WITH_MARKUP}))*+"""
# Only a few values may hold a "<", or a search could run to the end from every one of them.
ATTRIBUTES = rf"{_PLAIN_ATTRIBUTES}(?:={_VALUE_WITH_MARKUP}{_PLAIN_ATTRIBUTES}){{0,4}}+"
_TAG = re.compile(rf"<(/?)([A-Za-z][\w:-]*+)((?=[\s/>]){ATTRIBUTES})>|<!--|<[!?][A-Za-z\[][^<>]*+>")
_CUT_TAG = re.compile(r"<(?:/[a-z]*+\.*+|[a-z]++\s[^<>=]*+=[^<>]*+)$")
_CUT_ENTITY = re.compile(
    r"&(?:#\w{0,6}|[a-z]{0,2}(?:gr|ac|squ|dqu|bs|uo)[a-z]{0,3})(?=(?:\.\.\.|…)$)"
)
_ESCAPED_CDATA = re.compile(r"\s*<!\[CDATA\[(.*)\]\]>\s*", re.DOTALL)
_INLINE_FILE = re.compile(r";base64,[\w+/=\s]++")
_SLASHED_QUOTE = re.compile(r"\\(?<=\w\\)(?=['’]\w)")
_MARKS = re.compile("(?s).?[^\x00-\u02ff]{1,64}")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_ASCII_PUNCTUATION_TO_SPACE = bytes(
    byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256)
)
_ESCAPED_TAG = re.compile(r"&lt;(?:/[a-z][a-z0-9]*&gt;|br\s*/?&gt;|img\s)")
_ENTITY = re.compile(r"&(#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|[A-Za-z][A-Za-z0-9]{1,31});")
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    "\ufeff\ufffd-\uffff]"
)
_TRAIL = re.escape(CP1252[0x80:0xC0]) + "\x80-\x9f"
# UTF-8 that was once read as Windows-1252: "cittÃ ", "lâ€™ora".
# "IRMÃ”" is Portuguese, and the no-break space that ends "à" has often become a plain one.
_MOJIBAKE = re.compile(
    f"Ã[€ˆ‰]|[ÂÃ](?<![A-Z]{{2}}.)[{_TRAIL}]|Ã(?<=[a-z].)(?: (?= )|(?![^\\s.,]))"
    f"|â[€‚„\x80\x82\x84][{_TRAIL}]|ð[Ÿ\x9f][{_TRAIL}]{{2}}|Å[“’](?=[a-z])"
)


def from_html(markup: str, limit: int) -> str:
    """The start of an article or summary, read no further than `limit` needs."""
    return from_html_headline(scannable(markup), limit)


def from_html_headline(markup: str, limit: int) -> str:
    """A field that says it is HTML, so that an escaped tag in it is meant to be seen."""
    text = _strip_tags(without_cdata(markup[:MAX_SCAN]), enough=limit + 1)
    if "&" in text:
        text = unescape(text)
        if text.endswith(("...", "…")):
            text = _CUT_ENTITY.sub("", text)
    return shorten(tidy(text), limit)


def from_headline(text: str, limit: int) -> str:
    """A field that may be text or HTML, without saying which.

    "<<Basta>>" and "the <video> element" are text; "<b>Roma</b>" and "<br>" are markup.
    """
    text = without_cdata(unescape(text.lstrip()[: 20 * limit]))
    if "<" in text:
        names = re.findall(r"</(\w++)\s*+>|<(\w++)\s++[\w-]++=[\"']", text)
        sure = {(closed or with_attribute).lower() for closed, with_attribute in names}
        text = _strip_tags(text, enough=limit + 1, only=(sure & _KNOWN) | {"br"})
    if "\\" in text:
        text = _SLASHED_QUOTE.sub("", text)  # PHP's addslashes: "l\'anno".
    return shorten(tidy(text), limit)


def from_plain(text: str, limit: int) -> str:
    return shorten(tidy(unescape(text.lstrip()[: 20 * limit])), limit)


def without_cdata(text: str) -> str:
    """A CDATA wrapper that was itself escaped, and so reached us as text."""
    match = "<![" in text and _ESCAPED_CDATA.fullmatch(text)
    return match[1] if match else text


def scannable(markup: str) -> str:
    """As much of an article as we look at. Inline pictures do not use up the allowance."""
    if len(markup) > MAX_SCAN:
        markup = _INLINE_FILE.sub("", markup)[:MAX_SCAN]
    return unescaped_markup(markup)


def unescaped_markup(markup: str) -> str:
    """HTML that was escaped once too often, as HTML."""
    if "<" not in markup and _ESCAPED_TAG.search(markup):
        return _ENTITY.sub(_character, markup)
    return markup


def unescape(text: str, times: int = 2) -> str:
    """Entities, even if escaped twice. Only with a semicolon: "?a=1&copy=2" holds none."""
    for _ in range(times):
        if "&" in text:
            text = _ENTITY.sub(_character, text)
    return text


def tidy(text: str) -> str:
    if not text.isascii():
        if "Ã" in text or "Â" in text or "â" in text or "ð" in text or "Å" in text:
            text = _MOJIBAKE.sub(_reread, text)
        if not unicodedata.is_normalized("NFC", text):
            # In short runs, as sorting combining marks takes the square of their number.
            text = _MARKS.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)
    if not text.isprintable():
        return " ".join(_INVISIBLE.sub(_visible, text).split())
    return " ".join(text.split()) if "  " in text else text.strip()


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, the ellipsis included, cut at a word."""
    if len(text) <= limit:
        return text
    if limit <= 0:
        return ""
    words = text[:limit].rpartition(" ")[0]
    # Chinese and Japanese have few spaces, and the last may be far back.
    if not words or (not text[len(words) : limit].isascii() and limit - len(words) > 40):
        words = text[: limit - 1]
    return words.rstrip(" ,;:") + "…"


def search_words(text: str) -> str:
    """Words without case, accents or apostrophes, for PostgreSQL to stem."""
    text = text.casefold()
    if not text.isascii():
        text = _NOT_ASCII.sub(_without_accents, text)
    return text.encode(errors="replace").translate(_ASCII_PUNCTUATION_TO_SPACE).decode()


def _without_accents(match: re.Match[str]) -> str:
    return _plain_letters(match[0])


@lru_cache(maxsize=4096)
def _plain_letters(character: str) -> str:
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", character))
    return re.sub(r"\W", " ", letters.casefold())


def _strip_tags(markup: str, enough: int, only: set[str] | None = None) -> str:
    pieces, position, gathered = [], 0, 0
    unclosed: set[str] = set()
    while gathered < enough and (tag := _TAG.search(markup, position)):
        name = (tag[2] or "").lower()
        is_markup = _is_markup(tag, name, only)
        piece = markup[position : tag.start() if is_markup else tag.end()]
        pieces.append(piece + " " if is_markup and name in _BLOCKS else piece)
        if piece and not piece.isspace():
            words = unescape(piece[: 20 * enough]) if "&" in piece else piece[: 20 * enough]
            gathered += len(" ".join(words.split()))
        position = tag.end()
        if is_markup and (not name or name in _HIDDEN) and name not in unclosed:
            if (end := _end_of_hidden(tag, name)) is None:
                unclosed.add(name)
            position = end or position
    if gathered < enough and position < len(markup):
        pieces.append(_CUT_TAG.sub("", markup[position:]))
    # Only the start matters, and cleaning a whole article is the costliest thing we could do.
    text = "".join(pieces)
    if len(text) > 2 * enough:
        text = " ".join(text.split(maxsplit=enough)[:enough])[: 20 * enough]
    return text


def _is_markup(tag: re.Match[str], name: str, only: set[str] | None) -> bool:
    start, end = tag.span()
    if tag.string[start - 1 : start] == "<" and ">" in tag.string[end : end + 1]:
        return False  # <<A presto>> is a quotation.
    if only is not None:
        return name in only
    return not name or name in _KNOWN or bool(tag[1]) or "=" in tag[3] or not name.isalnum()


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


def _character(match: re.Match[str]) -> str:
    return html.unescape(match[0]) if match[1][0] == "#" else html5.get(f"{match[1]};", match[0])


def _reread(match: re.Match[str]) -> str:
    if match[0] in ("Ã", "Ã "):
        return "à"
    raw = bytes(ord(c) if ord(c) < 256 else CP1252.index(c) for c in match[0])
    return raw.decode("utf-8", "ignore")


def _visible(match: re.Match[str]) -> str:
    # The C1 control codes are Windows quotes and dashes that were read as Latin-1.
    code = ord(match[0])
    return CP1252[code] if 0x80 <= code <= 0x9F and CP1252[code] != match[0] else ""
