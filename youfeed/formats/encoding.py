"""Bytes to text. The bytes themselves outrank what a header or prolog says of them."""

import codecs
import re
import zlib
from typing import NamedTuple

from youfeed.errors import FormatError, LimitExceeded
from youfeed.words import size

# UTF-32 comes first, as its little-endian mark starts like UTF-16's.
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DECLARED = re.compile(rb"""(?:encoding|charset)\s*=\s*["']?\s*([\w.:-]{2,40})""", re.IGNORECASE)
# Encodings that a server names on purpose. UTF-8, ASCII and Latin-1 are mostly defaults.
_DELIBERATE = re.compile(
    r"cp(?!1252)\d{3,4}|iso8859-(?!1$)\d+|koi8.*|mac-.*|gb.*|big5.*|shift_jis.*|euc_.*|tis-620"
)
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_WESTERN_UTF8 = re.compile(
    rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x84][\x80-\xbf]|[a-z]\xc3(?:\.\.\.|<|\]\]| \[)"
)
# Windows-1252, with the five bytes it leaves undefined read as Latin-1.
CP1252 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


class Decoded(NamedTuple):
    text: str
    encoding: str
    # True when the bytes are not what was declared.
    repaired: bool = False


def decode(body: bytes, content_type: str | None = None) -> Decoded:
    if wide := _wide_encoding(body):
        return Decoded(body.decode(wide, "ignore").lstrip("\ufeff"), wide)
    body = body.removeprefix(codecs.BOM_UTF8)
    declared = _declared(body, content_type)
    if "iso2022_jp" in declared and body.isascii():
        return Decoded(body.decode("iso2022_jp", "ignore"), "iso2022_jp")
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return _decode_legacy(body, declared)
    return Decoded(text, "utf-8", not body.isascii() and any(e != "utf-8" for e in declared))


def gunzip(body: bytes, limit: int) -> bytes:
    """Unpack a body that is a gzip file in itself; pass any other through."""
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        unpacked = zlib.decompressobj(wbits=31).decompress(body, limit + 1)
    except zlib.error:
        raise FormatError("it is a damaged gzip file") from None
    if len(unpacked) > limit:
        raise LimitExceeded(f"it unpacks to more than {size(limit)}")
    return unpacked


def _wide_encoding(body: bytes) -> str | None:
    for bom, encoding in _BOMS:
        if body.startswith(bom):
            return encoding
    even, odd = body[0:40:2], body[1:40:2]
    if odd and not any(odd) and all(even):
        return "utf-16-le"
    if odd and not any(even) and all(odd):
        return "utf-16-be"
    return None


def _declared(body: bytes, content_type: str | None) -> list[str]:
    """The document's own word first: its author knows more than the server."""
    names = []
    for place in (body[:1024], (content_type or "").encode("ascii", "ignore")):
        if match := _DECLARED.search(place):
            try:
                name = codecs.lookup(match[1].decode()).name
            except LookupError:
                continue
            names.append(_SUPERSETS.get(name, name))
    return names


def _decode_legacy(body: bytes, declared: list[str]) -> Decoded:
    valid = body.decode("utf-8", "ignore")
    stray_bytes = len(body) - len(valid.encode())
    multibyte_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    if multibyte_characters <= stray_bytes:
        for name in filter(_DELIBERATE.fullmatch, declared):
            # The ISO family has only control codes where Windows has its quotes.
            if not (name == "iso8859-15" and re.search(rb"[\x80-\x9f]", body)):
                return Decoded(body.decode(name, "ignore"), name)
        if not _WESTERN_UTF8.search(body):
            honest = bool(declared) and set(declared) <= {"cp1252", "iso8859-1"}
            return Decoded(codecs.charmap_decode(body, "strict", CP1252)[0], "cp1252", not honest)
    return Decoded(body.decode("utf-8", "youfeed-stray-bytes"), "utf-8", True)


def _stray_bytes(error: UnicodeError) -> tuple[str, int]:
    """In UTF-8 text, a stray byte is either half of a cut character or pasted Windows-1252."""
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    cut = stray[0] in b"\xc2\xc3" or (len(stray) > 1 and stray[0] in b"\xe2\xf0")
    return "" if cut else "".join(CP1252[byte] for byte in stray), error.end


codecs.register_error("youfeed-stray-bytes", _stray_bytes)
