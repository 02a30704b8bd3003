"""What the pages for webmasters share."""

import hashlib
from base64 import b64encode
from functools import partial
from importlib.resources import files

from aiohttp import web
from babel import Locale
from babel.numbers import format_decimal
from babel.units import format_unit

from youfeed.admin import proofs
from youfeed.display import DAY, HOUR, MINUTE
from youfeed.fetch import request_log
from youfeed.settings import Settings
from youfeed.web import pages
from youfeed.web.routing import Call

_PACKAGE = "youfeed.web.bot"
_STYLE = (files(_PACKAGE) / "templates" / "style.css").read_text()
_STYLE_HASH = b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
# Each unit's length, and the least that people say in it: 60 minutes, 72 hours, 7 days.
_UNITS = (("day", DAY, 4 * DAY), ("hour", HOUR, 2 * HOUR), ("minute", MINUTE, MINUTE))


def language(call: Call) -> str:
    asked = call.exact("lang")[:2].lower()
    return asked if asked in pages.LANGUAGES else pages.language(call)


def fill(template: str, settings: Settings, lang: str, **values: object) -> str:
    shared = {
        "style": _STYLE,
        "settings": settings,
        "token": settings.robots_token,
        "span": partial(_span, lang),
        "count": partial(_count, lang),
        "number": partial(format_decimal, locale=lang),
        "size": partial(_size, lang),
        "log_kept": _span(lang, request_log.LOG_KEPT.total_seconds()),
        "between_reads": _span(lang, proofs.BETWEEN_READS),
    }
    return pages.environment(_PACKAGE, lang).get_template(template).render(shared | values)


def answer(page: str, lang: str) -> web.Response:
    return pages.html(page, lang, f"style-src 'sha256-{_STYLE_HASH}'; img-src data:")


def _count(lang: str, value: float, one: str, many: str) -> str:
    """Not `ngettext`, which takes only whole numbers."""
    shown = round(value, 3)
    form = Locale.parse(lang).plural_form(int(shown) if shown == int(shown) else shown)
    return f"{format_decimal(shown, locale=lang)} {one if form == 'one' else many}"


def _span(lang: str, seconds: float) -> str:
    """Exact, and in the unit that people expect."""
    for unit, length, least in _UNITS:
        if seconds >= least and seconds % length == 0:
            return format_unit(int(seconds // length), f"duration-{unit}", locale=lang)
    return format_unit(round(seconds, 3), "duration-second", locale=lang)


def _size(lang: str, length: int) -> str:
    for name, unit in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if length >= unit:
            return f"{format_decimal(round(length / unit, 1), locale=lang)} {name}"
    return format_unit(length, "digital-byte", locale=lang)
