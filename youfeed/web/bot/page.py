"""The page for webmasters. Each figure comes from the setting or constant that governs it."""

import re
from dataclasses import dataclass
from datetime import date

from babel import Locale
from babel.dates import format_date
from babel.numbers import format_decimal

from youfeed import __version__
from youfeed.db.database import Database
from youfeed.display import DAY, HOUR, MINUTE
from youfeed.feeds import candidates, listing, schedule, sitemaps
from youfeed.feeds.outcomes import IMAGE_AGE
from youfeed.fetch import hosts, rate_limiter, request_log
from youfeed.fetch.failures import REMEMBERED
from youfeed.fetch.responses import MAX_REDIRECTS
from youfeed.fetch.signer import DIRECTORY_PATH, load_signer
from youfeed.settings import Settings
from youfeed.web import pages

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


def language(asked: str | None, accepted: str | None) -> str:
    """Italian unless the reader prefers English, or knows neither."""
    if asked and asked[:2].lower() in LANGUAGES:
        return asked[:2].lower()
    weights = []
    for choice in (accepted or "it").lower().split(","):
        tag = re.split(r"[-;]", choice.strip())[0].strip()
        quality = re.search(r"q\s*=\s*([01](?:\.[0-9]*)?)", choice)
        weight = float(quality[1]) if quality else 1
        if weight and (tag in LANGUAGES or tag == "*"):
            weights.append((weight, tag if tag in LANGUAGES else "it"))
    return max(weights, key=lambda choice: choice[0], default=(0, "en"))[1]


async def render(db: Database, settings: Settings, lang: str, *, is_served: bool = True) -> str:
    signer, wording = load_signer(settings), Wording(lang)
    return pages.render(
        f"bot_{lang}.html",
        lang=lang,
        is_served=is_served,
        settings=settings,
        token=settings.robots_token,
        version=__version__,
        today=wording.day(db.now().date()),
        span=wording.span,
        count=wording.count,
        number=wording.number,
        size=wording.size,
        remembered=REMEMBERED.total_seconds(),
        candidates=candidates,
        health=schedule,
        hosts=hosts,
        turns=rate_limiter,
        image_age=IMAGE_AGE.total_seconds(),
        log_kept=request_log.LOG_KEPT.total_seconds(),
        max_redirects=MAX_REDIRECTS,
        sitemap_requests=await listing.any_sitemap_followed(db) and sitemaps.REQUESTS_A_POLL,
        key_directory=signer and signer.agent + DIRECTORY_PATH,
    )
