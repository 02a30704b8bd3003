"""A stretch of the request log, in the time zone that the webmaster's own log is in."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from youfeed.errors import UsageError
from youfeed.fetch import LOG_KEPT
from youfeed.units import parse_duration


@cache
def zone_names() -> list[str]:
    return sorted(available_timezones())


@dataclass(frozen=True)
class Period:
    since: datetime
    until: datetime
    zone: tzinfo

    @classmethod
    def read(cls, since: str, until: str, zone_name: str, now: datetime) -> "Period":
        """Each end is a time or an age. Without them it is the last day, or the day to `until`."""
        if zone_name and zone_name not in zone_names():
            raise UsageError(f"{zone_name[:50]} is no time zone: write one such as Europe/Rome.")
        zone, earliest = ZoneInfo(zone_name) if zone_name else UTC, now - LOG_KEPT

        def kept(text: str) -> datetime:
            return min(max(_moment(text, zone, now), earliest), now)

        end = kept(until) if until else now
        start = kept(since) if since else max(end - timedelta(days=1), earliest)
        if start > end:
            raise UsageError("The period ends before it starts: swap its two times.")
        return cls(start, end, zone)

    def local(self, moment: datetime, separator: str = " ") -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d{separator}%H:%M:%S}"

    def as_query(self) -> dict[str, str]:
        since, until = (end.isoformat() for end in (self.since, self.until))
        return {"since": since, "until": until, "tz": str(self.zone)}

    def steps(self, length: timedelta) -> Iterator[tuple[datetime, datetime]]:
        """Each takes in both its ends."""
        start = self.since
        while start <= self.until:
            yield start, min(start + length - timedelta.resolution, self.until)
            start += length


def _moment(text: str, zone: tzinfo, now: datetime) -> datetime:
    with suppress(ValueError):
        return now - timedelta(seconds=parse_duration(text))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    raise UsageError(f"{text[:50]} is not a time: write 2026-03-04T10:30 or 2h.")
