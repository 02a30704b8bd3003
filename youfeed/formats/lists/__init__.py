"""Subscription lists: OPML, CSV or one address a line, told apart by their content."""

import re

from youfeed.errors import FormatError
from youfeed.formats.encoding import decode
from youfeed.formats.lists import opml, table
from youfeed.formats.lists.rows import Subscriptions


def read_list(body: bytes) -> Subscriptions:
    if body.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF")):
        raise FormatError("it is a workbook, an archive or a PDF; save it as CSV or OPML")
    text = re.sub(r"\r\r?\n|\r", "\n", decode(body).text).replace("\x00", "").rstrip("\x1a")
    if not text.strip():
        raise FormatError("it is empty; export or save it again")
    if opml.is_opml(text):
        return opml.read(text)
    if re.match(r"\s*(?:<[?!]|<(?:html|rss|feed)\b|[{\[]\s*[\"{])", text, re.IGNORECASE):
        raise FormatError("it is not OPML, CSV or a list of addresses")
    return table.read(text)
