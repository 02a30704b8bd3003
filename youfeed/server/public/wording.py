"""Numbers and their nouns in the languages of the page for webmasters."""

from dataclasses import dataclass
from datetime import date

from babel import Locale
from babel.dates import format_date
from babel.numbers import format_decimal

from youfeed.units import DAY, HOUR, MINUTE

_UNITS = {
    "it": (("giorno", "giorni"), ("ora", "ore"), ("minuto", "minuti"), ("secondo", "secondi")),
    "en": (("day", "days"), ("hour", "hours"), ("minute", "minutes"), ("second", "seconds")),
}
LANGUAGES = tuple(_UNITS)
# Each unit's length, and the least that people say in it: 60 minutes, 72 hours, 7 days.
_LENGTHS = ((DAY, 4 * DAY), (HOUR, 2 * HOUR), (MINUTE, MINUTE), (1, 0))
_DECIMALS = 3


@dataclass(frozen=True)
class Wording:
    lang: str

    def number(self, value: float) -> str:
        return format_decimal(value, locale=self.lang)

    def count(self, value: float, one: str, many: str) -> str:
        shown = round(value, _DECIMALS)
        form = Locale.parse(self.lang).plural_form(int(shown) if shown == int(shown) else shown)
        return f"{self.number(shown)} {one if form == 'one' else many}"

    def span(self, seconds: float) -> str:
        """Exact, and in the unit that people expect."""
        return next(
            self.count(seconds / length, *names)
            for (length, least), names in zip(_LENGTHS, _UNITS[self.lang], strict=True)
            if length == 1 or (seconds >= least and seconds % length == 0)
        )

    def size(self, length: int) -> str:
        for name, unit in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
            if length >= unit:
                return f"{self.number(round(length / unit, 1))} {name}"
        return self.count(length, "byte", "byte" if self.lang == "it" else "bytes")

    def day(self, day: date) -> str:
        return format_date(day, "long", locale=self.lang)
