"""Values as text, for people and for programs."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from youfeed.units import DAY, HOUR, MINUTE

# Control characters, line separators and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def duration(seconds: float) -> str:
    """The largest unit that is exact, or that the value holds at least twice."""
    for name, length in (("day", DAY), ("hour", HOUR), ("minute", MINUTE)):
        if seconds >= 2 * length or (seconds == length and length != DAY):
            return count(round(seconds / length), name)
    return count(round(seconds, 1), "second")


def count(number: float, noun: str, plural: str | None = None) -> str:
    digits = f"{int(number):,}" if number == int(number) else f"{number:g}"
    return f"{digits} {noun if number == 1 else plural or noun + 's'}"


def size(length: float) -> str:
    for name, unit in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if length >= unit:
            return f"{round(length / unit, 1):g} {name}"
    return f"{length:.0f} B"


def iso(moment: datetime, timespec: str = "seconds") -> str:
    return moment.astimezone(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def as_dict(value: Any) -> dict[str, Any]:
    """A dataclass's fields. Unlike `asdict` it copies nothing, which is many times faster."""
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def to_json(value: object, indent: int | None = None) -> str:
    """JSON as the CLI and the API give it. Times have milliseconds if they have any."""

    def plain(value: object) -> object:
        if isinstance(value, datetime):
            return iso(value, "milliseconds" if value.microsecond else "seconds")
        return as_dict(value)

    return json.dumps(value, ensure_ascii=False, indent=indent, default=plain)


def relative(moment: datetime, now: datetime) -> str:
    seconds = round((moment - now).total_seconds())
    if not seconds:
        return "just now"
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def printable(text: str) -> str:
    """One line that neither a terminal nor PostgreSQL will take for anything but text."""
    return _UNPRINTABLE.sub("\ufffd", text)
