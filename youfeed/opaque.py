"""Two numbers as an opaque, URL-safe string, with two letters that tell what kind they are."""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode

_LAYOUT = struct.Struct(">2sqq")


def pack(kind: bytes, first: int, second: int) -> str:
    return urlsafe_b64encode(_LAYOUT.pack(kind, first, second)).decode()


def unpack(text: str) -> tuple[bytes, int, int]:
    """The kind is empty for a text that `pack` cannot have made."""
    try:
        return _LAYOUT.unpack(urlsafe_b64decode(text))
    except (ValueError, struct.error):
        return b"", 0, 0
