"""Splits a title or an excerpt into words, and tells which are names and places."""

import re
import unicodedata
import zlib
from dataclasses import dataclass
from functools import lru_cache

from youfeed.stories.rules import lexicon
from youfeed.words import fold, stem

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
        if word.capital and word.term is not None and word.plain not in lexicon.COMPETITIONS:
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
    elif len(plain) < 2 or plain in lexicon.STOP_WORDS:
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
    return not lexicon.ITALIAN_ARTICLES.isdisjoint(small) or bool(_SCORE.search(text))


def _is_english(words: list[Word]) -> bool:
    plain = {word.plain for word in words}
    return bool(plain & lexicon.ENGLISH_STOP_WORDS) and not plain & lexicon.ITALIAN_ARTICLES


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
        is_result = after is not None and after.plain in lexicon.RESULT_VERBS
        word.name = is_result or _is_english(words)
    elif at == 1 and before.plain in lexicon.SECTIONS and before.gap == ": ":
        # After such a label the sentence goes on in lower case, but for a name.
        word.name = True
    elif not _NEW_SENTENCE.search(before.gap):
        word.name = True
        if before.place and before.gap == " ":
            # Many towns share their first word.
            before.place, word.place = False, True
        elif before.plain == "di":
            word.place = at > 1 and words[at - 2].plain in lexicon.BEFORE_DI_PLACE
        else:
            # The A of "Serie A" is no preposition.
            league = at > 1 and words[at - 2].plain in lexicon.COMPETITIONS
            word.place = before.plain in lexicon.BEFORE_PLACE and not league


def _ends_with_place(words: list[Word], at: int) -> bool:
    last = at + 1 == len(words) or words[at].gap != " "
    return last and at > 0 and words[at - 1].plain in lexicon.BEFORE_PLACE
