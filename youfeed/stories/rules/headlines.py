"""Turns a headline into a profile."""

import math
import re
import zlib
from datetime import timedelta
from itertools import dropwhile, islice, pairwise

from youfeed.stories.rules import lexicon
from youfeed.stories.rules.profile import Profile, heaviest
from youfeed.stories.rules.words import Word, read_words
from youfeed.stories.types import Headline

_EXCERPT_WEIGHT = 0.5
_NAME_WEIGHT = 1.1
# An excerpt's first words say the most, and each one kept costs memory.
_TERMS = 28
_CHARACTERS = 300
_NUMERIC_DATE = re.compile(r"\b(\d\d?)/(\d\d?)\b")
_END_OF_DATELINE = re.compile(r"[,:]|\. |\s*[–—|]| [-/] ")
_ROAD = re.compile(r"[a-z]{1,2}\d+")


def profile_of(headline: Headline) -> Profile:
    title = read_words((headline.title or headline.excerpt)[:_CHARACTERS])
    excerpt = read_words(headline.excerpt[:_CHARACTERS]) if headline.title else []
    places = _places(title, excerpt)
    names = places | {word.term for word in (*title, *excerpt) if word.name}
    terms = _weigh(title, excerpt, names)
    daily = _is_daily(title)
    dates = _written_dates(headline, title) or ({_day_meant(headline, title)} if daily else set())
    published = int(headline.published_at.timestamp())
    return Profile(
        opened_at=int(headline.found_at.timestamp()),
        first_published=published,
        last_published=published,
        size=1,
        daily=int(daily),
        dated=int(bool(dates)),
        terms=terms,
        names=[term for term in terms if term in names],
        places=[term for term in terms if term in places],
        sites={zlib.crc32(headline.site.encode())},
        dates=dates,
        voices=[zlib.crc32(headline.voice.encode())],
        speakers=bytes(len(terms)),
    )


def _weigh(title: list[Word], excerpt: list[Word], names: set[int | None]) -> dict[int, float]:
    """A vector of length 1, so that every headline counts the same in its story."""
    weights: dict[int, float] = {}
    for words, weight in ((title, 1.0), (excerpt, _EXCERPT_WEIGHT)):
        for term in dict.fromkeys(word.term for word in words):
            if term is not None and (term in weights or len(weights) < _TERMS):
                weights[term] = weights.get(term, 0) + weight * (
                    _NAME_WEIGHT if term in names else 1
                )
    length = math.hypot(*weights.values())
    return heaviest({term: weight / length for term, weight in weights.items()})


def _places(title: list[Word], excerpt: list[Word]) -> set[int | None]:
    """Where it happened, by the surest sign that there is."""
    # A road runs through many towns.
    roads = {word.term for word in title if word.place and _ROAD.fullmatch(word.plain)}
    return (_named_places(title) - roads) or (_dateline(title) | _named_places(excerpt)) or roads


def _named_places(words: list[Word]) -> set[int | None]:
    return {word.term for word in words if word.place and word.plain not in lexicon.FEASTS}


def _dateline(title: list[Word]) -> set[int | None]:
    """The town of "Pavia, chiude il ponte". As often it is a topic, so other signs come first."""
    for word in islice(dropwhile(lambda word: word.plain in lexicon.SECTIONS, title), 3):
        if not word.capital or word.plain in lexicon.COMPETITIONS:
            break
        # A stop word here is an initial, as in "S. Donato".
        if word.term is not None and _END_OF_DATELINE.match(word.gap):
            return {word.term}
    return set()


def _is_daily(title: list[Word]) -> bool:
    words = [word.plain for word in title]
    return not (lexicon.DAILY.isdisjoint(words) and lexicon.DAILY_PAIRS.isdisjoint(pairwise(words)))


def _written_dates(headline: Headline, title: list[Word]) -> set[int]:
    found = [(month, day) for day, month in _NUMERIC_DATE.findall(headline.title[:_CHARACTERS])]
    for first, second in pairwise(word.plain for word in title):
        if month := lexicon.ITALIAN_MONTHS.get(second) or lexicon.ENGLISH_MONTHS.get(second):
            found.append((month, first))
        if month := lexicon.ENGLISH_MONTHS.get(first):
            found.append((month, second))
    return {_date(int(month), int(day)) for month, day in found if day.isdecimal() and len(day) < 3}


def _day_meant(headline: Headline, title: list[Word]) -> int:
    """The day that a daily headline without a date is about."""
    day = headline.published_at
    for word in title:
        if word.plain in lexicon.DAYS_AHEAD:
            day += timedelta(days=lexicon.DAYS_AHEAD[word.plain])
            break
        if word.plain in lexicon.WEEKDAYS:
            # The nearest such day, from yesterday on.
            day += timedelta(days=(lexicon.WEEKDAYS[word.plain] - day.weekday() + 1) % 7 - 1)
            break
    return _date(day.month, day.day)


def _date(month: int, day: int) -> int:
    return month * 100 + day
