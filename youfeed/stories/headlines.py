"""Turns a headline into a profile: its words, and which of them are names and places."""

import math
import re
import unicodedata
import zlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import dropwhile, islice, pairwise
from urllib.parse import urlsplit

from youfeed.fetch.hosts import registered_domain
from youfeed.stories.profile import Headline, Profile, heaviest
from youfeed.words import fold, stem

_ITALIAN_STOP_WORDS = frozenset(
    """
    a ad agli ai al all alla alle allo anche ancora avere aveva che chi ci coi col come con contro
    cosa cosi cui da dagli dai dal dall dalla dalle dallo degli dei del dell della delle dello di
    dopo dove e ecco ed era erano essere fa fino fra gia gli ha hanno ho i il in io la le lei li lo
    loro lui ma mai me mi molto ne negli nei nel nell nella nelle nello no noi non o ogni oltre ora
    per perche piu po poi puo qual quale quali quando quanto quasi quel quella quelle quelli quello
    questa queste questi questo sara saranno se sempre senza si sia siamo solo sono sta stata state
    stati stato su sua sue sugli sui sul sull sulla sulle sullo suo suoi tra tutta tutte tutti tutto
    un una uno va verso vi
    """.split()
)
# Without those that are Italian too.
ENGLISH_STOP_WORDS = frozenset(
    """
    about after again against also an and any are as at be been before being but by can could did do
    does for from had has have he her here him his how if into is it its just may more most my not
    now of off on or our out over said say says she should so some than that the their them then
    there these they this those to too up was we were what when where which while who why will with
    would you your
    """.split()
)
STOP_WORDS = _ITALIAN_STOP_WORDS | ENGLISH_STOP_WORDS
ITALIAN_ARTICLES = frozenset("il lo la l le gli di del della e".split())

# What stands before the name of a place.
BEFORE_PLACE = frozenset("a ad in nel nell sul at near".split())
BEFORE_DI_PLACE = frozenset("provincia comune porte pressi periferia centro largo".split())
FEASTS = frozenset("natale capodanno pasqua pasquetta ferragosto carnevale".split())

# What follows the name of a player or a team.
RESULT_VERBS = frozenset("vince batte perde pareggia supera travolge elimina trionfa".split())

# Labels that open a headline as a town's name does, and tell no event from another.
SECTIONS = frozenset(
    """
    attualita borsa cronaca diretta dramma economia esclusiva esteri festival foto governo guerra
    incidente incidenti lavoro live lutto maltempo politica prezzi sport tragedia video
    """.split()
)

# Capitals that every match of a round has, and that so tell none from another.
COMPETITIONS = frozenset(
    "serie champions europa conference premier league liga bundesliga coppa cup nba nfl".split()
)

# Headlines with these words come back every day in much the same form.
DAILY = frozenset(
    """
    oroscopo oroscopi meteo lotto superenalotto estrazione estrazioni borsa borse spread almanacco
    rassegna edicola ascolti oggi stasera domani
    horoscope horoscopes weather lottery powerball stocks ftse today tonight tomorrow
    """.split()
)
DAILY_PAIRS = frozenset(
    tuple(pair.split())
    for pair in (
        "prime pagine", "prima pagina", "piazza affari", "del giorno",
        "front pages", "front page", "wall street", "stock market",
    )
)  # fmt: skip

DAYS_AHEAD = {"ieri": -1, "yesterday": -1, "domani": 1, "tomorrow": 1}


def _numbered(first: int, *languages: str) -> dict[str, int]:
    return {word: n for words in languages for n, word in enumerate(words.split(), first)}


WEEKDAYS = _numbered(
    0,
    "lunedi martedi mercoledi giovedi venerdi sabato domenica",
    "monday tuesday wednesday thursday friday saturday sunday",
)
ITALIAN_MONTHS = _numbered(
    1,
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
)
ENGLISH_MONTHS = _numbered(
    1,
    "january february march april may june july august september october november december",
    "jan feb mar apr may jun jul aug sept oct nov dec",
)


_WORD = re.compile(r"(\d+(?:[.,]\d+)*|[^\W\d_][^\W_]*)")
_NEW_SENTENCE = re.compile(r"""[.:!?«“"|]| ['‘]""")
_SCORE = re.compile(r"\b\d\d?-\d\d?\b")
# The "bresciano" of "nel bresciano", which many papers write without a capital.
_PROVINCE = re.compile(r"\w{3,}(?:ano|ese|ino)")
_STEM_LENGTH = 6


@dataclass(slots=True)
class Word:
    # In lower case, without accents.
    plain: str
    # The hash of its stem, or None for a stop word.
    term: int | None
    capital: bool
    # The spaces and punctuation that follow it.
    gap: str
    name: bool = False
    place: bool = False


def read_words(text: str) -> list[Word]:
    pieces = _WORD.split(unicodedata.normalize("NFC", text))
    words = [
        Word(*_spelling(word), gap) for word, gap in zip(pieces[1::2], pieces[2::2], strict=True)
    ]
    capitals_tell = _capitals_tell(text, words)
    for at, word in enumerate(words):
        if word.capital and word.term is not None and word.plain not in COMPETITIONS:
            if capitals_tell:
                _mark(words, at)
            else:
                word.name = word.place = _ends_with_place(words, at)
        elif at and words[at - 1].plain in ("nel", "nell") and _PROVINCE.fullmatch(word.plain):
            word.name = word.term is not None
    return words


@lru_cache(maxsize=20_000)
def _spelling(word: str) -> tuple[str, int | None, bool]:
    plain = fold(word)
    if plain[:1].isdigit():
        root = plain.replace(",", ".")
    elif len(plain) < 2 or plain in STOP_WORDS:
        return plain, None, word[0].isupper()
    else:
        # A headline is too short to tell its language by, so every word meets both stemmers.
        # The cut then brings a noun and its adjective together.
        root = stem(stem(plain, "english"))[:_STEM_LENGTH]
    return plain, zlib.crc32(root.encode()), word[0].isupper()


def _capitals_tell(text: str, words: list[Word]) -> bool:
    """Whether a capital marks a name, which it does not in Title Case."""
    long = [word.capital for word in words if len(word.plain) > 3]
    if sum(long) <= 0.75 * len(long):
        return True
    # An Italian headline, or a result, can be nearly all names.
    small = (word.plain for word in words if not word.capital)
    return not ITALIAN_ARTICLES.isdisjoint(small) or bool(_SCORE.search(text))


def _is_english(words: list[Word]) -> bool:
    plain = {word.plain for word in words}
    return bool(plain & ENGLISH_STOP_WORDS) and not plain & ITALIAN_ARTICLES


def _mark(words: list[Word], at: int) -> None:
    word = words[at]
    before = words[at - 1] if at else None
    after = words[at + 1] if at + 1 < len(words) else None
    if (after and after.capital and word.gap == "-") or (
        before and before.capital and before.gap == "-"
    ):
        # The two sides of a match say which event it is, as a town does.
        word.name = word.place = True
    elif before is None:
        # English headlines tend to open with whom they are about, and Italian ones do in results.
        is_result = after is not None and after.plain in RESULT_VERBS
        word.name = is_result or _is_english(words)
    elif at == 1 and before.plain in SECTIONS and before.gap == ": ":
        # After such a label the sentence goes on in lower case, but for a name.
        word.name = True
    elif not _NEW_SENTENCE.search(before.gap):
        word.name = True
        if before.place and before.gap == " ":
            # Many towns share their first word.
            before.place, word.place = False, True
        elif before.plain == "di":
            word.place = at > 1 and words[at - 2].plain in BEFORE_DI_PLACE
        else:
            # The A of "Serie A" is no preposition.
            league = at > 1 and words[at - 2].plain in COMPETITIONS
            word.place = before.plain in BEFORE_PLACE and not league


def _ends_with_place(words: list[Word], at: int) -> bool:
    last = at + 1 == len(words) or words[at].gap != " "
    return last and at > 0 and words[at - 1].plain in BEFORE_PLACE


def site_of(link: str | None, feed_host: str) -> str:
    """The link's domain, so that sections and aggregators' copies count as the paper itself."""
    host = None
    with suppress(ValueError):
        host = urlsplit(link or "").hostname
    return registered_domain(host or feed_host)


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
        mean_published=published,
        subject=0,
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
        for term, share in _shares(words).items():
            if term in weights or len(weights) < _TERMS:
                boost = _NAME_WEIGHT if term in names else 1
                weights[term] = weights.get(term, 0) + weight * share * boost
    length = math.hypot(*weights.values())
    return heaviest({term: weight / length for term, weight in weights.items()})


def _shares(words: list[Word]) -> dict[int, float]:
    """Each term's share of a word. "New York Times" is one thing in common, and not three."""
    runs: list[list[Word]] = []
    for word in words:
        last = runs[-1][-1] if runs else None
        if last and last.capital and last.term is not None and last.gap == " " and word.name:
            runs[-1].append(word)
        else:
            runs.append([word])
    shares: dict[int, float] = {}
    for run in runs:
        for word in run:
            if word.term is not None:
                shares.setdefault(word.term, 1 / math.sqrt(len(run)))
    return shares


def _places(title: list[Word], excerpt: list[Word]) -> set[int | None]:
    """Where it happened, by the surest sign that there is."""
    # A road runs through many towns.
    roads = {word.term for word in title if word.place and _ROAD.fullmatch(word.plain)}
    return (_named_places(title) - roads) or (_dateline(title) | _named_places(excerpt)) or roads


def _named_places(words: list[Word]) -> set[int | None]:
    return {word.term for word in words if word.place and word.plain not in FEASTS}


def _dateline(title: list[Word]) -> set[int | None]:
    """The town of "Pavia, chiude il ponte". As often it is a topic, so other signs come first."""
    for word in islice(dropwhile(lambda word: word.plain in SECTIONS, title), 3):
        if not word.capital or word.plain in COMPETITIONS:
            break
        # A stop word here is an initial, as in "S. Donato".
        if word.term is not None and _END_OF_DATELINE.match(word.gap):
            return {word.term}
    return set()


def _is_daily(title: list[Word]) -> bool:
    words = [word.plain for word in title]
    return not (DAILY.isdisjoint(words) and DAILY_PAIRS.isdisjoint(pairwise(words)))


def _written_dates(headline: Headline, title: list[Word]) -> set[int]:
    found = [(month, day) for day, month in _NUMERIC_DATE.findall(headline.title[:_CHARACTERS])]
    for first, second in pairwise(word.plain for word in title):
        if month := ITALIAN_MONTHS.get(second) or ENGLISH_MONTHS.get(second):
            found.append((month, first))
        if month := ENGLISH_MONTHS.get(first):
            found.append((month, second))
    return {_date(int(month), int(day)) for month, day in found if day.isdecimal() and len(day) < 3}


def _day_meant(headline: Headline, title: list[Word]) -> int:
    """The day that a daily headline without a date is about."""
    day = headline.published_at
    for word in title:
        if word.plain in DAYS_AHEAD:
            day += timedelta(days=DAYS_AHEAD[word.plain])
            break
        if word.plain in WEEKDAYS:
            # The nearest such day, from yesterday on.
            day += timedelta(days=(WEEKDAYS[word.plain] - day.weekday() + 1) % 7 - 1)
            break
    return _date(day.month, day.day)


def _date(month: int, day: int) -> int:
    return month * 100 + day
