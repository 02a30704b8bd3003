"""HTTP/1.1 messages as bytes. llhttp parses responses, in its lenient mode.

Even so it refuses some heads that curl and browsers read, so a head is mended first. That is safe
because a connection that carried anything sloppy is never used again.
"""

import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes, urlencode

import httptools

_MAX_HEAD = 300 * 1024
_MAX_FIELDS = 1000
# Stray output ahead of the status line: a byte order mark, blank lines, a PHP warning.
_MAX_JUNK = 4096
_STATUS_LINE = re.compile(rb"HTTP/([0-9](?:\.[0-9])?)[ \t]+([1-9][0-9]{2})(?=\s)", re.IGNORECASE)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+(?![\w-]+: )")
_FIELD = re.compile(rb"\n[ \t]*([\w!#$%&'*+.^`|~-]+)[ \t]*(:[^\n]*)")
_LENGTH = re.compile(rb"\b[0-9]{1,18}\b")
_CHUNKED = re.compile(rb"transfer-encoding:.*\bchunked\s*", re.IGNORECASE)
_BLANKED = bytes.maketrans(b"\r\0", b"  ")
_LISTS = ("link", "cache-control", "x-robots-tag", "content-encoding", "transfer-encoding")


class Malformed(Exception):
    """The message says what the response is: "cut off", for one."""


def request(
    method: str, target: str, headers: Mapping[str, str], form: Mapping[str, str] | None = None
) -> bytes:
    body = urlencode(form or {})
    lines = [
        f"{method} {target} HTTP/1.1",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    if form is not None:
        lines += ["Content-Type: application/x-www-form-urlencoded", f"Content-Length: {len(body)}"]
    if any("\r" in line or "\n" in line for line in lines):
        raise ValueError("A header holds a line break.")
    # Latin-1 as in reading, so that a validator goes back byte for byte.
    return "\r\n".join((*lines, "", body)).encode("latin-1")


def basic_credentials(userinfo: str) -> str:
    pair = userinfo if ":" in userinfo else f"{userinfo}:"
    return f"Basic {b64encode(unquote_to_bytes(pair)).decode()}"


class Message:
    """A response, as far as it has arrived. llhttp calls its `on_` methods."""

    def __init__(self) -> None:
        # Names in lower case; values in Latin-1, so that no byte is lost.
        self.headers: dict[str, str] = {}
        self.status = 0
        # The pieces of the body that nobody has taken yet, and the bytes of all so far.
        self.pieces: list[bytes] = []
        self.body_bytes = 0
        # The bytes that the chunks' sizes and line ends would have taken if written plainly.
        self.framing_bytes = 0
        self._chunk_start = 0
        self.is_at_start_of_chunk = False
        self.is_complete = False

    @property
    def is_chunked(self) -> bool:
        return "transfer-encoding" in self.headers

    @property
    def ends_with_connection(self) -> bool:
        return not self.is_chunked and "content-length" not in self.headers

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise Malformed("longer than it says")

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        if self.status:  # A trailer.
            return
        name, value = raw_name.decode().lower(), raw_value.strip().decode("latin-1")
        if name not in self.headers:
            self.headers[name] = value
        elif name in _LISTS:
            self.headers[name] += f", {value}"

    def on_chunk_header(self) -> None:
        self.is_at_start_of_chunk = True

    def on_chunk_complete(self) -> None:
        self.framing_bytes += len(b"%x\r\n\r\n" % (self.body_bytes - self._chunk_start))
        self._chunk_start = self.body_bytes

    def on_body(self, piece: bytes) -> None:
        self.is_at_start_of_chunk = False
        self.pieces.append(piece)
        self.body_bytes += len(piece)

    def on_message_complete(self) -> None:
        self.is_complete = True


class ResponseParser:
    """Fills in a message from what a connection receives. No bytes stand for its end."""

    def __init__(self) -> None:
        self.message = Message()
        self.allows_reuse = True
        self._unparsed = bytearray()
        self._tail = b"\r\n"
        self._fed = self._bytes_without_body = 0
        self._parser = httptools.HttpResponseParser(self.message)
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_transfer_encoding=True,
            lenient_optional_cr_before_lf=True,
            lenient_optional_lf_after_cr=True,
            lenient_optional_crlf_after_chunk=True,
            lenient_spaces_after_chunk_size=True,
        )

    def feed_head(self, data: bytes) -> bytes | None:
        """Once the head is whole, returns the bytes that came after it."""
        unparsed = self._unparsed
        searched = max(len(unparsed) - 2, 0)
        unparsed += data
        while line := _STATUS_LINE.search(unparsed, 0, _MAX_JUNK):
            version, status = line[1], int(line[2])
            if not data and status >= 300 and unparsed.endswith(b"\n"):
                unparsed += b"\n"  # Hung up in place of the blank line, and the status says it all.
            if not (end := _END_OF_HEAD.search(unparsed, max(searched, line.end()))):
                break
            junk, head = unparsed[: line.start()], bytes(unparsed[line.start() : end.end()])
            del unparsed[: end.end()]
            searched = 0
            if status >= 200 or status == 101:  # Not an interim answer, such as Early Hints.
                mended = _mended(head, status)
                self._parse(mended)
                self.message.status = status
                is_tidy = not junk and head.partition(b"\r\n")[2] == mended.partition(b"\r\n")[2]
                self.allows_reuse = is_tidy and status != 101 and _is_kept(version, self.message)
                return bytes(unparsed)
        if len(unparsed) > (_MAX_HEAD if line else _MAX_JUNK) or not data:
            raise Malformed("cut off" if line and not data else "not valid HTTP")
        return None

    def feed_body(self, data: bytes) -> None:
        message, before = self.message, self.message.body_bytes
        self._parse(data)
        self._fed += len(data)
        has_grown = message.body_bytes > before
        self._bytes_without_body = 0 if has_grown else self._bytes_without_body + len(data)
        if self._bytes_without_body > _MAX_HEAD:  # The parser would keep an endless trailer.
            raise Malformed("not valid HTTP")
        self._tail = tail = (self._tail + data[-8:])[-8:]
        if message.is_complete:
            self.allows_reuse &= self._fed == message.body_bytes + message.framing_bytes
            return
        # llhttp waits on after a last chunk with bare line feeds, or with no line after it.
        last_chunk = b"\n0\n\n" if data else (b"\n0\r\n", b"\n0\n")
        has_ended = message.is_at_start_of_chunk and tail.endswith(last_chunk)
        if has_ended or (not data and message.ends_with_connection):
            message.is_complete, self.allows_reuse = True, False
        elif not data:
            raise Malformed("cut off")

    def _parse(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.allows_reuse = False
            if not self.message.is_complete:  # What follows a whole response is ignored.
                raise Malformed("not valid HTTP") from None


def _mended(head: bytes, status: int) -> bytes:
    """The head without lines that are no headers, and with one way to tell where its body ends."""
    fields = _FIELD.findall(_FOLD.sub(b" ", head))
    if len(fields) > _MAX_FIELDS:
        raise Malformed("not valid HTTP")
    is_chunked = any(_CHUNKED.fullmatch(name + rest) for name, rest in fields)
    lines, lengths = [], set[int]()
    for name, rest in fields:
        line, key = name + rest.removesuffix(b"\r").translate(_BLANKED), name.lower()
        if key != b"content-length":
            if key != b"transfer-encoding" or _CHUNKED.fullmatch(line):
                lines.append(line)
        elif not is_chunked and b"-" not in rest:  # RFC 9112, 6.3: chunks overrule a length.
            new = set(map(int, _LENGTH.findall(rest))) - lengths
            lines += [b"%s: %d" % (name, length) for length in new]
            lengths |= new
    if len(lengths) > 1:
        raise Malformed("of two different lengths")
    return b"\r\n".join((b"HTTP/1.1 %d " % status, *lines, b"", b""))


def _is_kept(version: bytes, message: Message) -> bool:
    wish = message.headers.get("connection", "").lower()
    return "close" not in wish and (version == b"1.1" or "keep-alive" in wish)
