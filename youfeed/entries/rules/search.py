"""The query language of searches, mutes and alerts.

`parse` reads a query, and `Search.of` joins it with the stems that PostgreSQL gives its words.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from youfeed.display import printable
from youfeed.errors import OverLimit, UsageError
from youfeed.formats.text import search_words

MAX_LENGTH = 500
# Of a query that is kept and run again and again, and in the phrases of any, which are dear.
MAX_WORDS = 64
# Terms without a stem are tried on every entry. PostgreSQL keeps 32 patterns compiled, and with
# more it compiles each anew for every row. A query and a user's mutes get half of them each.
MAX_STEMLESS = 16

# A phrase that is never closed runs to the end. Phones type curly quotes.
_TOKEN = re.compile(r'((?<!\S)-)?(?:["“”„«]([^"“”»]*)["“”»]?|([^\s"“”„«]+))')
# The letter of an elided article, as in "L'Aquila", is no word typed in capitals.
_WORD = re.compile(r"[^\W_]+(?:(?<!\w\w)['’](?=\w))?")
# Such a stop word is among an entry's stems as it stands. "A" would be in too many.
_STORED_AS_TYPED = re.compile("[A-Z]{2,}")
# From this many words on, a query without a small letter is taken for a stuck Caps Lock.
_SHOUTING = 3

# Patterns serve Python and PostgreSQL alike. They spell out their classes, as what a letter is
# would otherwise depend on the database's locale.
_GAP = (
    r"[\u0001-/:-@\u005b-`{-\u00bf\u00d7\u00f7\u2000-\u2bff\u3000-\u303f\ufe00-\ufe0f"
    r"\U0001f000-\U0001faff]"
)
_ACCENTS = r"[\u0300-\u036f]*"
_END_OF_ALPHABETS = 0x2000


class Typed(NamedTuple):
    """A word or a phrase as it was typed. `words` have lost their case and accents."""

    words: tuple[str, ...]
    is_phrase: bool = False
    is_excluded: bool = False
    # Those of a bare word's parts that are in capitals.
    capitals: tuple[str, ...] = ()


# Alternatives, each of which asks for all its parts.
Parsed = tuple[tuple[Typed, ...], ...]


class Term(NamedTuple):
    """An entry has the term if it has all the stems, and its title or excerpt each pattern."""

    stems: tuple[str, ...]
    patterns: tuple[str, ...] = ()
    is_excluded: bool = False

    def holds(self, stems: Set[str], texts: Sequence[str]) -> bool:
        is_there = stems >= set(self.stems) and all(
            any(re.search(pattern, text) for text in texts) for pattern in self.patterns
        )
        return is_there != self.is_excluded


@dataclass(frozen=True)
class Search:
    """Matches where all the terms of any alternative hold; so with none, it matches nothing."""

    alternatives: tuple[tuple[Term, ...], ...] = ()

    @classmethod
    def of(cls, parsed: Parsed, stems: Mapping[str, Sequence[str]]) -> "Search":
        """`stems` has each word's stems, and none for a stop word."""
        terms = (filter(None, (_term(typed, stems) for typed in parts)) for parts in parsed)
        return cls(tuple(filter(None, map(tuple, terms))))

    @classmethod
    def any_of(cls, searches: Iterable["Search"]) -> "Search":
        return cls(tuple(terms for search in searches for terms in search.alternatives))

    def matches(self, stems: Set[str], title: str | None, summary: str | None) -> bool:
        """`stems` are the entry's, as stored."""
        texts = (title or "", summary or "")
        return any(all(term.holds(stems, texts) for term in terms) for terms in self.alternatives)

    def checked(self) -> "Search":
        """Raises if PostgreSQL would take seconds over it."""
        stemless = (term for terms in self.alternatives for term in terms if not term.stems)
        if len({pattern for term in stemless for pattern in term.patterns}) > MAX_STEMLESS:
            raise OverLimit(
                "query_too_long",
                f"A query, or a user's mutes together, may have at most {MAX_STEMLESS} phrases "
                "of stop words alone.",
            )
        return self

    def required_stems(self) -> list[frozenset[str]]:
        """A matching entry has all the stems of one of these sets. A set may be empty."""
        return [
            frozenset(stem for term in terms if not term.is_excluded for stem in term.stems)
            for terms in self.alternatives
        ]


@lru_cache(maxsize=4096)
def parse(text: str) -> Parsed:
    """Any text within the limits is a query. OR binds less tightly than a space."""
    if len(text) > MAX_LENGTH:
        raise OverLimit("query_too_long", f"A query may have at most {MAX_LENGTH} characters.")
    alternatives: list[list[Typed]] = [[]]
    is_shouted = text.isupper() and any(len(run.split()) >= _SHOUTING for run in text.split(" OR "))
    tokens = _TOKEN.findall(printable(" ".join(text.split())))
    for place, (minus, phrase, bare) in enumerate(tokens):
        if bare == "OR" and not minus and 0 < place < len(tokens) - 1:
            alternatives.append([])
        elif words := tuple(search_words(phrase or bare).split()):
            begins_sentence = place == 0 and len(tokens) > 1 and not minus
            capitals = () if is_shouted else tuple(_in_capitals(bare, begins_sentence))
            alternatives[-1].append(Typed(words, bool(phrase), bool(minus), capitals))
    parsed = tuple(tuple(parts) for parts in alternatives if parts)
    if sum(len(typed.words) for parts in parsed for typed in parts if typed.is_phrase) > MAX_WORDS:
        raise OverLimit("query_too_long", f"A query may have at most {MAX_WORDS} words in quotes.")
    return parsed


def check_kept(text: str) -> None:
    """Raises unless the text may be kept as a mute or an alert."""
    if len(words_of(parse(text))) > MAX_WORDS:
        raise OverLimit("query_too_long", f"A mute or an alert may have at most {MAX_WORDS} words.")
    if printable(text) != text:
        raise UsageError("A mute or an alert cannot hold control characters.")


def words_of(parsed: Parsed) -> list[str]:
    return [word for parts in parsed for typed in parts for word in typed.words]


def _in_capitals(bare: str, begins_sentence: bool) -> Iterator[str]:
    for word in _WORD.findall(bare):
        if word.isalpha() and word.isupper() and (len(word) > 1 or not begins_sentence):
            yield word


def _term(typed: Typed, stems: Mapping[str, Sequence[str]]) -> Term | None:
    found = tuple(stem for word in typed.words for stem in stems[word])
    if typed.is_phrase:
        wanted = [f"{_GAP}+".join(map(_any_spelling, typed.words))]
    else:
        # In capitals alone, or "AI" would find every "ai".
        names = [word for word in typed.capitals if not stems.get(search_words(word), True)]
        found += tuple(filter(_STORED_AS_TYPED.fullmatch, names))
        wanted = [name for name in names if name not in found]
    patterns = tuple(f"(?:^|{_GAP}){pattern}(?:{_GAP}|$)" for pattern in wanted)
    return Term(found, patterns, typed.is_excluded) if found or patterns else None


@lru_cache(maxsize=4096)
def _any_spelling(word: str) -> str:
    def letter(plain: str) -> str:
        return f"[{_spellings().get(plain, plain)}]{_ACCENTS}"

    return "".join(
        f"(?:{letter('s') * 2}|[ßẞ])" if part == "ss" else letter(part)
        for part in re.findall("ss|.", word)
    )


@cache
def _spellings() -> dict[str, str]:
    """For a plain letter, all that differ from it only by case or accents."""
    spellings: defaultdict[str, str] = defaultdict(str)
    for character in filter(str.isalnum, map(chr, range(_END_OF_ALPHABETS))):
        spellings[search_words(character)] += character
    return dict(spellings)
