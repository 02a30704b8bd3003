"""Subscription lists: OPML, CSV or one address a line, told apart by their content."""

import csv
import io
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from youfeed.errors import FormatError, LimitExceeded
from youfeed.parsing import opml
from youfeed.parsing.patterns import pattern
from youfeed.parsing.text import tidy
from youfeed.parsing.types import Subscriptions
from youfeed.words import search_words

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
    return read(text)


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


# Headings, best first, without case, accents or spaces.
_ADDRESS = (
    *("xmlurl", "feedurl", "urlfeed", "urldelfeed", "rssurl", "feedrss", "feedlink", "feed", "rss"),
    *("url", "urls", "link", "indirizzo", "address", "source", "fonte"),
)
_SITE = (
    "htmlurl",
    "siteurl",
    "website",
    "sitoweb",
    "site",
    "sito",
    "homepage",
    "domain",
    "dominio",
)
_TITLE = ("title", "titolo", "name", "nome", "testata", "text", "feedtitle", "feedname")
_FOLDER = ("folder", "cartella", "category", "categoria", "group", "gruppo", "sezione", "tag")
_FULL_ADDRESS = pattern(r"(?:https?|feed)://\S+", re.IGNORECASE)
_DOMAIN = pattern(r"(?:@\w+@)?(?:[\w-]+\.)+(?:[^\W\d_]{2,}|xn--[\w-]+)\.?(?::\d+)?(?:[/?]\S*)?")
_LINES_SAMPLED = 50


class _Columns(NamedTuple):
    address: int
    site: int | None
    title: int | None
    folder: int | None


def read(text: str) -> Subscriptions:
    result = Subscriptions()
    columns: _Columns | None = None
    for line, cells in _rows(text):
        if heading := _heading(cells):
            columns = heading
        elif columns and len(cells) > 1:
            source, site, title, folder = (_cell(cells, index) for index in columns)
            if address := _address([source]) or source or site:
                result.add(line, address, title, site, (folder,))
            else:
                result.skip(line, " ".join(cells), "the row has no address")
        else:
            _add_unlabelled(line, cells, result)
    return result


def _add_unlabelled(line: int, cells: list[str], result: Subscriptions) -> None:
    addresses = [cell for cell in cells if _FULL_ADDRESS.fullmatch(cell)]
    addresses = addresses or _FULL_ADDRESS.findall(" ".join(cells))
    names = [cell for cell in cells if cell and not cell.isdigit() and not _address([cell])]
    if len(addresses) > 1 and names:
        # A name, its site and its feed.
        addresses = [max(addresses, key=len)]
    for address in addresses or [_address(cells) or " ".join(cells).strip()]:
        result.add(line, _unwrapped(address), names[0] if names and len(cells) > 1 else "")


def _address(cells: list[str]) -> str | None:
    for cell in cells:
        if match := _FULL_ADDRESS.search(cell):
            return cell if match.start() == 0 else _unwrapped(match[0])
    bare = (re.sub(r"^(?:[-*•]|\d+[.)])\s+|\s+#.*", "", cell).strip("'") for cell in cells)
    return next((cell for cell in bare if _DOMAIN.fullmatch(cell)), None)


def _unwrapped(address: str) -> str:
    """Without the punctuation of the sentence or Markdown link around it."""
    address = address.rstrip(",;\"'>")
    return address if "(" in address else address.rstrip(")")


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that say something, each with the line on which it starts."""
    delimiter = _delimiter(text)
    rows: Iterator[tuple[int, list[str]]]
    if delimiter is None:
        rows = ((line, [row.strip().strip('"')]) for line, row in enumerate(text.split("\n"), 1))
    else:
        rows = _delimited(text, delimiter)
    for line, row in rows:
        cells = [tidy(cell) for cell in row]
        is_remark = bool(cells) and cells[0].startswith(("# ", "#h", "##", "// ", "sep="))
        if any(cells) and not is_remark and cells != ["#"]:
            yield line, cells


def _delimited(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if any(re.search(r"\n.*https?://.*\n", cell) for cell in row):
                raise csv.Error("a quote is never closed")
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise FormatError(f"line {line} is not valid CSV ({error})") from None


def _delimiter(text: str) -> str | None:
    """None for a plain list, where a comma or semicolon is part of an address."""
    sample = text.lstrip().split("\n", _LINES_SAMPLED)[:_LINES_SAMPLED]
    lines = [line.strip(" ") for line in sample if line.strip() and not line.startswith("# ")]
    if lines and (stated := re.match(r'"?sep=(.)', lines[0])):
        return stated[1] if stated[1] != '"' else None
    for line in lines:
        for delimiter in "\t;,|":
            if delimiter in line and _heading(line.split(delimiter)):
                return delimiter
    counts = {delimiter: sum(delimiter in line for line in lines) for delimiter in "\t;,|"}
    best = max(counts, key=lambda delimiter: counts[delimiter])
    in_addresses = all(
        re.fullmatch(r"\S+://[^\s;,|]*[?/][^\s]*", line)
        and not re.search(rf"{re.escape(best)}(?:$|\w+://|[A-Z][a-z])", line)
        for line in lines
        if best in line
    )
    return best if counts[best] * 2 > len(lines) and not in_addresses else None


def _heading(cells: list[str]) -> _Columns | None:
    if any("." in cell for cell in cells if " " not in cell.strip()):
        return None
    names = ["".join(search_words(cell)) for cell in cells]

    def find(choices: tuple[str, ...]) -> int | None:
        return next((names.index(choice) for choice in choices if choice in names), None)

    address = find(_ADDRESS + _SITE)
    if address is None or _address(cells):
        return None
    site = find(_SITE)
    return _Columns(address, site if site != address else None, find(_TITLE), find(_FOLDER))


def _cell(cells: list[str], index: int | None) -> str:
    return cells[index] if index is not None and index < len(cells) else ""
