"""HTML of any quality to one line of plain text."""

import html
import re
import unicodedata
from html.entities import html5

from youfeed.formats.encoding import CP1252

# How far into an article we look for its first words and its picture.
MAX_SCAN = 200_000

_BLOCKS = frozenset(
    "address article aside blockquote body br caption center dd details div dl dt figcaption "
    "figure footer h1 h2 h3 h4 h5 h6 header hr html img li main nav ol p pre section summary "
    "table tbody td tfoot th thead tr ul".split()
)
_HIDDEN = frozenset("audio head iframe noscript object script style svg template video".split())
_KNOWN = (
    _BLOCKS
    | _HIDDEN
    | frozenset(
        "a abbr acronym b bdi big button cite code col colgroup del dfn em embed font form i "
        "input ins kbd label link mark meta nobr option param picture q s samp select small "
        "source span strike strong sub sup time track tt u var wbr".split()
    )
)
ATTRIBUTES = r"""(?:="[^"<]*+"|='[^'<]*+'|="[^"]{0,500}+"(?=[\s/>])|[^<>])*+"""
_TAG = re.compile(rf"<(/?)([A-Za-z][\w:-]*+)((?=[\s/>]){ATTRIBUTES})>|<!--|<[!?][A-Za-z\[][^<>]*+>")
_CUT_TAG = re.compile(r"<(?:/[a-z]*|[a-z]+\s[^<>]*=[^<>]*)$")
_ESCAPED_TAG = re.compile(r"&lt;(?:/[a-z][a-z0-9]*&gt;|br\s*/?&gt;|img\s)")
_ENTITY = re.compile(r"&(#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|[A-Za-z][A-Za-z0-9]{1,31});")
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    "\ufeff\ufffd-\uffff]"
)
_TRAIL = re.escape(CP1252[0x80:0xC0]) + "\x80-\x9f"
# UTF-8 that was once read as Windows-1252: "cittÃ ", "lâ€™ora".
_MOJIBAKE = re.compile(f"(?<![A-Z]{{2}})[ÂÃ][{_TRAIL}]|â[€‚\x80\x82][{_TRAIL}]")


def from_html(markup: str, limit: int) -> str:
    """The start of an article or summary, read no further than `limit` needs."""
    markup = unescaped_markup(markup[:MAX_SCAN])
    return shorten(tidy(unescape(_strip_tags(markup, enough=limit + 1))), limit)


def from_headline(text: str, limit: int) -> str:
    """A field that may be text or HTML, without saying which.

    "<<Basta>>" and "the <video> element" are text; "<b>Roma</b>" and "<br>" are markup.
    """
    text = unescape(text[: 20 * limit])
    if "<" in text:
        closed = {name.lower() for name in re.findall(r"</(\w+)\s*>", text)}
        text = _strip_tags(text, enough=limit + 1, only=(closed & _KNOWN) | {"br", "img"})
    return shorten(tidy(text), limit)


def from_plain(text: str, limit: int) -> str:
    return shorten(tidy(unescape(text[: 20 * limit])), limit)


def unescaped_markup(markup: str) -> str:
    """HTML that was escaped once too often, as HTML."""
    return html.unescape(markup) if "<" not in markup and _ESCAPED_TAG.search(markup) else markup


def unescape(text: str) -> str:
    """Entities, even if escaped twice. Only with a semicolon: "?a=1&copy=2" holds none."""
    for _ in range(2):
        if "&" in text:
            text = _ENTITY.sub(_character, text)
    return text


def tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _MOJIBAKE.sub(_reread, text))
    if not text.isprintable():
        text = _INVISIBLE.sub(_visible, text)
    return " ".join(text.split())


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, the ellipsis included, cut at a word."""
    if len(text) <= limit:
        return text
    if limit <= 0:
        return ""
    words = text[:limit].rpartition(" ")[0]
    return (words or text[: limit - 1]).rstrip(" ,;:") + "…"


def search_words(text: str) -> str:
    """Words without case, accents or apostrophes, for PostgreSQL to stem."""
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return re.sub(r"[\W_]+", " ", text.casefold())


def _strip_tags(markup: str, enough: int, only: set[str] | None = None) -> str:
    pieces, position, gathered = [], 0, 0
    while gathered < enough and (tag := _TAG.search(markup, position)):
        is_markup = _is_markup(tag, markup, only)
        piece = markup[position : tag.start() if is_markup else tag.end()]
        name = (tag[2] or "").lower()
        pieces.append(piece + " " if is_markup and name in _BLOCKS else piece)
        if piece and not piece.isspace():
            gathered += len(" ".join(unescape(piece).split()))
        position = _after(tag, markup) if is_markup else tag.end()
    if gathered < enough:
        pieces.append(_CUT_TAG.sub("", markup[position:]))
    # Only the start matters, and cleaning a whole article is the costliest thing we could do.
    text = "".join(pieces)
    return " ".join(text.split(maxsplit=enough)[:enough]) if len(text) > 2 * enough else text


def _is_markup(tag: re.Match[str], markup: str, only: set[str] | None) -> bool:
    name = (tag[2] or "").lower()
    if markup[tag.start() - 1 : tag.start()] == "<":
        return False
    if only is not None:
        return name in only
    return not name or name in _KNOWN or bool(tag[1]) or "=" in tag[3] or not name.isalnum()


def _after(tag: re.Match[str], markup: str) -> int:
    """Where text goes on after a tag, past the content of those that show none."""
    name = (tag[2] or "").lower()
    if tag[0] == "<!--":
        closer = "-->"
    elif name in _HIDDEN and not tag[1] and not tag[3].endswith("/"):
        closer = rf"</{name}\s*>"
    else:
        return tag.end()
    if end := re.compile(closer, re.IGNORECASE).search(markup, tag.end()):
        return end.end()
    return len(markup)


def _character(match: re.Match[str]) -> str:
    return html.unescape(match[0]) if match[1][0] == "#" else html5.get(f"{match[1]};", match[0])


def _reread(match: re.Match[str]) -> str:
    raw = bytes(ord(c) if ord(c) < 256 else CP1252.index(c) for c in match[0])
    return raw.decode("utf-8", "ignore")


def _visible(match: re.Match[str]) -> str:
    # The C1 control codes are Windows quotes and dashes that were read as Latin-1.
    code = ord(match[0])
    return CP1252[code] if 0x80 <= code <= 0x9F and CP1252[code] != match[0] else ""
