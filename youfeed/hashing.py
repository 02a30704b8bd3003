"""The hash behind fingerprints and keys."""

import hashlib


def digest(data: bytes | str) -> int:
    """A 64-bit hash that fits PostgreSQL's bigint. It is stored, so it must never change."""
    raw = data.encode("utf-8", "replace") if isinstance(data, str) else data
    return int.from_bytes(hashlib.sha256(raw).digest()[:8], signed=True)
