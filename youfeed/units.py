"""Durations and sizes, as people write them."""

import re
from datetime import UTC, datetime

MINUTE = 60
HOUR = 3600
DAY = 86400
# The end of a hold that only an operator can lift.
FOREVER = datetime(9999, 1, 1, tzinfo=UTC)

_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([smhd])", text.strip().lower())
    if not match:
        raise ValueError("write a duration such as 90s, 15m, 24h or 7d")
    seconds = float(match[1]) * _SECONDS[match[2]]
    if seconds > 36500 * DAY:
        raise ValueError("write a duration of at most 36500d")
    return seconds


def write_duration(seconds: float) -> str:
    """As `parse_duration` reads it, in the largest unit that is exact."""
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)\s*([kmg]i?)?b?", text.strip().lower())
    if not match:
        raise ValueError("write a size such as 500000, 512KiB or 15MiB")
    return int(float(match[1]) * _BYTES[match[2] or ""])
