"""Subscription lists: OPML, CSV or one address a line, told apart by their content."""

import math
import re

from youfeed.errors import FormatError, LimitExceeded
from youfeed.formats.lists import opml, table
from youfeed.formats.lists.rows import Subscriptions

# Left to choose among all code pages, the detector reads a short list's "Città" as "Cittŕ".
_ENCODINGS = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1")


def read_list(body: bytes, most_rows: int | None = None) -> Subscriptions:
    """With `most_rows`, a longer list is refused before the work of reading it."""
    if body.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF")):
        raise FormatError("it is a workbook, an archive or a PDF; save it as CSV or OPML")
    text = re.sub(r"\r\r?\n|\r", "\n", _text(body)).replace("\x00", "").rstrip("\x1a")
    if not text.strip():
        raise FormatError("it is empty; export or save it again")
    is_opml = opml.is_opml(text)
    if most_rows and _rows_in(text, is_opml) > most_rows:
        raise LimitExceeded(f"it has more than {most_rows:,} rows")
    if is_opml:
        return opml.read(text)
    if re.match(r"\s*(?:<[?!]|<(?:html|rss|feed)\b|[{\[]\s*[\"{])", text, re.IGNORECASE):
        raise FormatError("it is not OPML, CSV or a list of addresses")
    return table.read(text)


def _rows_in(text: str, is_opml: bool) -> int:
    """A row may have two tags, three addresses or twenty cells. Any more count as further rows."""
    if is_opml:
        return text.lower().count("outline") // 2
    return max(text.count("\n"), text.count("://") // 3, sum(map(text.count, "\t;,|")) // 20)


def _text(body: bytes) -> str:
    from charset_normalizer import from_bytes, utils  # Slow to import and seldom needed.

    encodings = [*_ENCODINGS, utils.any_specified_encoding(body) or "utf_8"]
    # To the detector addresses and emoji are noise: so no threshold, and UTF-8 wins if it fits.
    readings = from_bytes(body, cp_isolation=encodings, threshold=math.inf)
    return str(max(readings, key=lambda reading: reading.encoding == "utf_8")).lstrip("\ufeff")
