"""What an RSS channel asks of its pollers."""

import re

from youfeed.formats.feeds.fields import Fields
from youfeed.formats.types import Hints
from youfeed.units import DAY, HOUR, MINUTE

_PERIODS = {
    "hourly": HOUR,
    "daily": DAY,
    "weekly": 7 * DAY,
    "monthly": 30 * DAY,
    "yearly": 365 * DAY,
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def read_hints(fields: Fields) -> Hints:
    period = _PERIODS.get(fields.text("sy:updateperiod").lower(), 0)
    frequency = _whole_number(fields.text("sy:updatefrequency")) or 1
    hours = [text for skip in fields.inside("skiphours") for text in skip.texts("hour")]
    days = {text.lower() for skip in fields.inside("skipdays") for text in skip.texts("day")}
    return Hints(
        ttl=(_whole_number(fields.text("ttl")) or 0) * MINUTE,
        skip_hours=tuple(sorted({h % 24 for h in map(_whole_number, hours) if h is not None})),
        skip_days=tuple(number for number, name in enumerate(_WEEKDAYS) if name in days),
        update_period=period / frequency,
    )


def _whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None
