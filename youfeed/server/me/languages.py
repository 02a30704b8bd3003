"""The page's templates in Italian and in English, each with its own dates, numbers and plurals.

English is the language of the source, and locale/it.po is read as it is, with no build step.
"""

import io
import re
from datetime import datetime, timedelta
from functools import cache, partial
from gettext import GNUTranslations, NullTranslations
from importlib.resources import files
from urllib.parse import urlencode

from babel import dates, localedata, numbers
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from jinja2 import Environment

from youfeed.feeds import Summary
from youfeed.server import pages
from youfeed.server.me import messages
from youfeed.server.me.cards import host_of, name_of
from youfeed.users.rules.names import SEPARATOR
from youfeed.users.types import MAX_COUNT

# Babel's plain "en" is American, and puts the month first.
_DATES = {"it": "it", "en": "en_GB"}


@cache
def translations(language: str) -> NullTranslations:
    if language == "en":
        return NullTranslations()
    compiled = io.BytesIO()
    with (files("youfeed.server.me") / "locale" / f"{language}.po").open("rb") as source:
        write_mo(compiled, read_po(source))
    return GNUTranslations(io.BytesIO(compiled.getvalue()))


@cache
def templates(language: str) -> Environment:
    environment, words = pages.environment("youfeed.server.me"), translations(language)
    environment.add_extension("jinja2.ext.i18n")
    environment.install_gettext_translations(words, newstyle=True)  # type: ignore[attr-defined]
    environment.globals |= {"lang": language, "date_locale": _DATES[language], "link": link}
    environment.filters |= {
        "age": partial(age, language),
        "count": partial(count, language),
        "full_date": partial(dates.format_date, format="full", locale=_DATES[language]),
        "host": host_of,
        "inside": _inside,
        "language": _language_of,
        "name": name_of,
        "trouble": lambda feed: " ".join(map(words.gettext, messages.trouble(feed))),
    }
    return environment


def link(path: str, **parameters: str | int | None) -> str:
    """Parameters that are unset are left out."""
    given = {name: 1 if value is True else value for name, value in parameters.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def age(language: str, moment: datetime, now: datetime) -> str:
    """Relative for a week, which is right in every time zone."""
    if now - moment < timedelta(minutes=1):
        return translations(language).gettext(messages.JUST_NOW)
    if now - moment >= timedelta(days=7):
        return dates.format_date(moment, locale=_DATES[language])
    return dates.format_timedelta(moment - now, threshold=1, add_direction=True, locale=language)


def count(language: str, unread: int) -> str:
    """Counting stops at a limit, so a figure that reaches it is only a floor."""
    more = "+" if unread >= MAX_COUNT else ""
    return numbers.format_decimal(min(unread, MAX_COUNT), locale=language) + more


def _inside(folders: list[str], outer: str | None) -> list[str]:
    """Those directly in `outer`, or at the top."""
    return [folder for folder in folders if folder.rpartition(SEPARATOR)[0] == (outer or "")]


def _language_of(feed: Summary) -> str | None:
    """For a screen reader's voice. Feeds also write such things as "Italian" there."""
    code = re.split("[-_]", feed.language or "")[0].lower()
    return code if re.fullmatch("[a-z]{2}", code) and localedata.exists(code) else None
