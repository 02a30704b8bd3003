"""Rewrites a sloppy response, which curl and browsers read, into one that aiohttp reads too.

That is safe because a connection that carried anything sloppy is never used again.
"""

import re
from collections.abc import Iterator

MAX_HEAD = 300 * 1024
MAX_FIELDS = 1000
# Stray output ahead of the status line: a byte order mark, blank lines, a PHP warning.
_MAX_JUNK = 4096
_MAX_TRAILER = 16 * 1024
_STATUS_LINE = re.compile(rb"HTTP/([0-9](?:\.[0-9])?)[ \t]+([1-9][0-9]{2})(?=\s)", re.IGNORECASE)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+(?![\w-]+: )")
_FIELD = re.compile(rb"\n[ \t]*([\w!#$%&'*+.^`|~-]+)[ \t]*(:[^\n]*)")
_LENGTH = re.compile(rb"\b[0-9]{1,18}\b")
_CHUNKED = re.compile(rb"transfer-encoding:[ \t]*(?:[\w-]+ *, *)*chunked\s*", re.IGNORECASE)
_CHUNK_SIZE = re.compile(rb"\r?\n?([0-9a-fA-F]{1,16})[ \t]*(?:;[^\n]*)?\r?\n")
_BLANKED = bytes.maketrans(b"\r\0", b"  ")
_WITHOUT_BODY = (101, 204, 304)


class Malformed(Exception):
    """The message says what the response is: "cut off", for one."""


class Tidier:
    """For one response."""

    def __init__(self) -> None:
        self.was_tidy = True
        self.is_complete = False
        self.ended_by_hanging_up = False
        self._unread = bytearray()
        self._has_head = self._is_chunked = False
        self._before_size = b""
        # Of the body or of its present chunk. None if the body ends with the connection.
        self._bytes_left: int | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The tidy bytes to pass on. No data stands for the end of the connection."""
        searched = max(len(self._unread) - 2, 0)
        self._unread += data
        if not self._has_head:
            if not (head := self._head(searched, is_last=not data)):
                return
            yield head
        if not self.is_complete:
            yield from self._chunks(is_last=not data) if self._is_chunked else self._plain_body()
            self.ended_by_hanging_up = not data
        if self.is_complete and self._unread:
            self.was_tidy = False
            self._unread.clear()
        if not data and not self.is_complete and self._bytes_left is not None:
            raise Malformed("cut off")

    def _head(self, searched: int, *, is_last: bool) -> bytes | None:
        unread = self._unread
        while line := _STATUS_LINE.search(unread, 0, _MAX_JUNK):
            version, status, start = line[1], int(line[2]), line.start()
            if is_last and status >= 300 and unread.endswith(b"\n"):
                unread += b"\n"  # Hung up in place of the blank line, and the status says it all.
            if not (end := _BLANK_LINE.search(unread, max(searched, line.end()))):
                break
            head, searched = self._take(end.end())[start:], 0
            if status >= 200 or status == 101:  # Not an interim answer, such as Early Hints.
                fields = self._fields(head)
                self._has_head = True
                self.is_complete = status in _WITHOUT_BODY
                self.was_tidy = not start and status != 101 and head.partition(b"\r\n")[2] == fields
                return b"HTTP/1.%d %d \r\n%s" % (version == b"1.1", status, fields)
        if len(unread) > (MAX_HEAD if line else _MAX_JUNK) or is_last:
            raise Malformed("cut off" if line and is_last else "not valid HTTP")
        return None

    def _fields(self, head: bytes) -> bytes:
        """Without lines that are no headers, and with one way to tell where the body ends."""
        fields = _FIELD.findall(_FOLD.sub(b" ", head))
        if len(fields) > MAX_FIELDS:
            raise Malformed("not valid HTTP")
        self._is_chunked = any(_CHUNKED.fullmatch(name + rest) for name, rest in fields)
        lines, lengths = [], set[int]()
        for name, rest in fields:
            line, key = name + rest.removesuffix(b"\r").translate(_BLANKED), name.lower()
            if key == b"transfer-encoding":
                lines += [line.rstrip()] if _CHUNKED.fullmatch(name + rest) else []
            elif key != b"content-length":
                lines.append(line)
            elif not self._is_chunked and b"-" not in rest:  # RFC 9112, 6.3: chunks overrule it.
                new = set(map(int, _LENGTH.findall(rest))) - lengths
                lines += [b"%s: %d" % (name, length) for length in new]
                lengths |= new
        if len(lengths) > 1:
            raise Malformed("of two different lengths")
        self._bytes_left = 0 if self._is_chunked else min(lengths, default=None)
        return b"\r\n".join((*lines, b"", b""))

    def _plain_body(self) -> Iterator[bytes]:
        piece = self._take(self._bytes_left)
        if self._bytes_left is not None:
            self._bytes_left -= len(piece)
            self.is_complete = not self._bytes_left
        yield piece

    def _chunks(self, *, is_last: bool) -> Iterator[bytes]:
        """All that has come goes on as one chunk."""
        body, unread = bytearray(), self._unread
        while unread and not self.is_complete:
            if self._bytes_left:
                body += (piece := self._take(self._bytes_left))
                self._bytes_left -= len(piece)
            elif not (line := _CHUNK_SIZE.match(unread)):
                break
            elif size := int(line[1], 16):
                self.was_tidy &= self._take(line.end()).lower() == self._size_line(size)
                self._bytes_left, self._before_size = size, b"\r\n"
            elif (end := _BLANK_LINE.search(unread, line.end() - 1, _MAX_TRAILER)) or is_last:
                self.was_tidy &= self._take(end and end.end()) == self._size_line(0) + b"\r\n"
                self.is_complete = True
            else:
                break
        if body:
            yield b"%x\r\n%s\r\n" % (len(body), body)
        if self.is_complete:
            yield b"0\r\n\r\n"
        elif len(unread) > _MAX_TRAILER or (b"\n" in unread[2:] and not _CHUNK_SIZE.match(unread)):
            raise Malformed("not valid HTTP")

    def _size_line(self, size: int) -> bytes:
        return b"%s%x\r\n" % (self._before_size, size)

    def _take(self, length: int | None) -> bytes:
        taken = bytes(self._unread[:length])
        del self._unread[:length]
        return taken
