"""Dates as feeds write them, in seven languages and with any usual zone."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from youfeed.parsing.patterns import pattern
from youfeed.words import fold

ROME = ZoneInfo("Europe/Rome")
_PLACES = (
    *(ROME, ZoneInfo("Europe/London"), ZoneInfo("Europe/Athens")),
    *(ZoneInfo(f"America/{city}") for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
)
_CLOCK_ERROR = timedelta(minutes=10)

# English, Italian, Dutch, French, German, Spanish, Portuguese; accents removed.
_MONTH_NAMES = (
    "january gennaio januari janvier januar janner enero janeiro",
    "february febbraio februari fevrier februar febrero fevereiro",
    "march marzo maart mrt mars marz maerz mrz marco",
    "april aprile avril abril",
    "may maggio mei mai mayo maio",
    "june giugno juni juin junio junho",
    "july luglio juli juillet julio julho",
    "august agosto augustus aout",
    "september settembre septembre septiembre setembro",
    "october ottobre oktober octobre octubre outubro",
    "november novembre noviembre novembro",
    "december dicembre decembre dezember diciembre dezembro",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_ONLY_ITALIAN = pattern(
    r"\b(?:gen|gennaio|febbraio|aprile|mag|maggio|giu|giugno|lug|luglio|settembre|ott|ottobre"
    r"|dicembre|lunedi|martedi|mercoledi|gio|giovedi|venerdi|sabato|domenica|ore|alle)\b"
)
_ZONES_BY_OFFSET = {
    0: "z ut utc gmt wet",
    1: "cet met mez bst west wat",
    2: "cest cedt mest mesz eet sast",
    3: "eest msk eat trt",
    5.5: "ist",
    7: "ict wib",
    8: "hkt sgt awst",
    9: "jst kst",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
    -2: "brst",
    -3: "brt art adt",
    -4: "edt ast",
    -5: "est cdt",
    -6: "cst mdt",
    -7: "mst pdt",
    -8: "pst akdt",
    -9: "akst",
    -10: "hst",
}
_ZONES: dict[str, tzinfo] = {
    name: timezone(timedelta(hours=hours))
    for hours, names in _ZONES_BY_OFFSET.items()
    for name in names.split()
} | {
    name: ZoneInfo(place)
    for place, names in (
        ("America/New_York", "et eastern"),
        ("America/Chicago", "ct central"),
        ("America/Denver", "mt mountain"),
        ("America/Los_Angeles", "pt pacific"),
    )
    for name in names.split()
}
_CENTRAL_EUROPE = pattern(r"(?:central|w\.|mittel) ?europ|\bora (?:legale|solare|italiana)")
_WEEKDAY = pattern(r"(mon|lun)|(tue|mar)|(wed|mer)|(thu|gio)|(fri|ven)|(sat|sab)|(sun|dom)")

_RFC_822 = pattern(
    r"\w{3}, (\d\d) (\w{3}) (\d{4}) (\d\d):(\d\d):(\d\d) (?:GMT|([+-]\d\d)(\d\d))", re.ASCII
)
_TIME = pattern(
    r"(?:(?<![\d+:])(\d{1,2})(?::| ?h ?)(\d\d?)(?::(\d\d?)(?:[.,:]\d+)?)?"
    r"|(?<=[\st])(\d{1,2})\.(\d\d)(?:\.(\d\d))?(?![\d.])"
    r"|(?<=\s)(\d{1,2})(?= ?[ap]\.?m\b))"
    r"(?:\s*([ap])\.? ?m\b\.?)?"
)
# A hyphen and a space separate, as in "10:30 - 4 marzo". Four digits alone have lost their plus.
_OFFSET = pattern(r"(\+ ?|-|^ (?=0\d:?[03]0$))(\d{1,2})(?::?(\d\d))?(?![\d/-])")
_ZONE_NAME = pattern(r"[A-Z][a-z]+(?:/[A-Z][A-Za-z_]+){1,2}")
_DOTTED_DAY = pattern(r"[a-z ,.]*\d\d?\.\d\d\.\d\d ")
_YEAR_FIRST = pattern(r"(?<!\d)(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})")
_YEAR_LAST = pattern(r"(?<![\d:])(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)(?!\d)")


def parse_date(
    text: str,
    *,
    zone: Callable[[], tzinfo] = lambda: UTC,
    day_first: Callable[[], bool] = lambda: True,
) -> datetime | None:
    """The moment in UTC, or None for what is unreadable or a placeholder.

    `zone` is asked only about a date that states none, and `day_first` only about one such as
    07/04/2026, which could be either.
    """
    text = text.strip()[:100]
    try:
        moment = _standard(text) or _loose(text, day_first)
        # The 30th of November 1999 is what PHP makes of an empty MySQL date.
        if moment is None or (moment.year == 1999 and f"{moment:%m%d%H%M}" == "11300000"):
            return None
        if moment.tzinfo is None:
            in_rome = _ONLY_ITALIAN.search(_in_ascii(text))
            moment = moment.replace(tzinfo=ROME if in_rome else zone())
        moment = moment.astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    # The zeros of Unix, .NET and spreadsheets, and the ends of time.
    is_placeholder = not 1971 <= moment.year < 2099 or moment.timestamp() == 2**31 - 1
    return None if is_placeholder else moment


def writes_day_first(dates: Iterable[str]) -> bool | None:
    """What a document's other dates prove about its order of day and month."""
    for text in dates:
        if match := _YEAR_LAST.search(text[:100]):
            first, second = int(match[1]), int(match[2])
            if (first > 12) != (second > 12):
                return first > 12
    return None


def local_zone(built: str, dates: Iterable[str]) -> tzinfo:
    """The zone of a document's dates that state none, as the time when it was `built` shows it."""
    if not (made := parse_date(built)):
        return UTC
    built = built.strip()[:100]
    offset = (_standard(built) or _loose(built, lambda: True) or made).utcoffset()
    if offset is None:
        return UTC
    # A place rather than the offset, as summer time may have begun or ended since an entry's date.
    places = (place for place in _PLACES if made.astimezone(place).utcoffset() == offset)
    stated = next(places, timezone(offset)) if offset else UTC
    clocks = [
        clock
        for text in dates
        if (clock := parse_date(text)) and clock != parse_date(text, zone=lambda: ROME)
    ]

    def fits(zone: tzinfo) -> bool:
        """No entry is later than the document that lists it."""
        return all(clock.replace(tzinfo=zone) <= made + _CLOCK_ERROR for clock in clocks)

    return next(filter(fits, (stated, UTC, ROME)), stated)


def _standard(text: str) -> datetime | None:
    """The two spellings that nearly every feed uses, read quickly."""
    if (match := _RFC_822.fullmatch(text)) and (month := _MONTHS.get(match[2].lower())):
        day, _, year, hour, minute, second, zone_hours, zone_minutes = match.groups()
        zone = f"{zone_hours}:{zone_minutes}" if zone_hours else "Z"
        text = f"{year}-{month:02}-{day}T{hour}:{minute}:{second}{zone}"
    elif epoch := re.fullmatch(r"(?:/Date\()?([0-9]{10})(?:[0-9]{3}|\.[0-9]+)?(?:\)/)?", text):
        return datetime.fromtimestamp(int(epoch[1]), UTC)
    elif re.fullmatch(r"[0-9]{14}", text):
        text = f"{text[:8]}T{text[8:]}"
    elif text[10:11] in ("+", "-"):
        text = f"{text[:10]}T00:00{text[10:]}"  # Python would take the zone for a time of day.
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _loose(original: str, day_first: Callable[[], bool]) -> datetime | None:
    text = _in_ascii(original)
    hour = minute = second = 0
    before, after = text, ""
    # A date such as "04.03.26" has the shape of a time too.
    if clock := _TIME.search(text, dotted.end() if (dotted := _DOTTED_DAY.match(text)) else 0):
        numbers = [int(number) for number in clock.groups()[:-1] if number]
        hour, minute, second = (*numbers, 0, 0)[:3]
        if clock[8] and hour <= 12:
            hour = hour % 12 + (12 if clock[8] == "p" else 0)
        before, after = text[: clock.start()], text[clock.end() :]
    # The date is before the time, or around it as in "Wed Mar 4 10:30:00 CET 2026".
    day = _day(before, day_first) or _day(f"{before} {_OFFSET.sub(' ', after)}", day_first)
    if day is None or hour > 24 or minute > 59:
        return None
    midnight = datetime(*day, tzinfo=_zone(original, after))
    return midnight + timedelta(hours=hour, minutes=minute, seconds=min(second, 59))


def _day(text: str, day_first: Callable[[], bool]) -> tuple[int, int, int] | None:
    if match := _YEAR_FIRST.search(text):
        return int(match[1]), int(match[2]), int(match[3])
    if match := _YEAR_LAST.search(text):
        day, month = int(match[1]), int(match[2])
        year = _year(match[3])
        if month > 12 or (
            day <= 12 and day != month and not _is_day_first(text, year, day, month, day_first)
        ):
            day, month = month, day
        return year, month, day
    # "mar" is Tuesday as well as March, and a weekday comes before its month.
    months = [_MONTHS[word] for word in re.findall(r"[a-z]+", text) if word in _MONTHS]
    numbers = re.findall(r"\d+", text)
    if not months or len(numbers) < 2 or text.rstrip().endswith(" ago"):
        return None
    day_digits, year_digits = numbers[1::-1] if len(numbers[0]) == 4 else numbers[:2]
    return _year(year_digits), months[-1], int(day_digits)


def _is_day_first(text: str, year: int, first: int, second: int, usual: Callable[[], bool]) -> bool:
    """A weekday settles it, as in Drupal's "Wed, 03/04/2026", unless it fits both readings."""
    if named := _WEEKDAY.match(text):
        readings = (date(year, second, first), date(year, first, second))
        fits = [reading.isoweekday() == named.lastindex for reading in readings]
        if fits[0] != fits[1]:
            return fits[0]
    return usual()


def _year(digits: str) -> int:
    year = int(digits)
    return year + (2000 if year < 69 else 1900) if len(digits) == 2 else year


def _zone(original: str, after_the_time: str) -> tzinfo | None:
    if offset := _OFFSET.search(after_the_time):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        if span <= timedelta(hours=14):
            return timezone(-span if offset[1] == "-" else span)
    if name := _ZONE_NAME.search(original):
        try:
            return ZoneInfo(name[0])
        except (KeyError, OSError):
            return None
    if _CENTRAL_EUROPE.search(after_the_time):
        return ROME
    words = re.findall(r"[a-z]+", after_the_time)
    return next((_ZONES[word] for word in words if word in _ZONES), None)


def _in_ascii(text: str) -> str:
    return fold(text.replace("\u2212", "-")).encode("ascii", "ignore").decode()
