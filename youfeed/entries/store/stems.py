"""PostgreSQL's stems of words. Only its stemmer is used, so that entries and queries agree."""

from collections.abc import Iterable

from youfeed.db.database import Connection, Pool
from youfeed.formats.text import search_words

# Words. Beyond that it starts anew.
_MOST_REMEMBERED = 40_000


async def stems_of(db: Pool | Connection, words: Iterable[str]) -> dict[str, list[str]]:
    """A stop word has none."""
    sql = "SELECT w, tsvector_to_array(to_tsvector('italian', w)) FROM unnest($1::text[]) w"
    return {row[0]: row[1] for row in await db.fetch(sql, list(words))}


class Stemmer:
    """Asks for a word only once: news repeats its words, and they are dear to stem."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    async def stem(self, db: Pool | Connection, texts: Iterable[str]) -> dict[str, str]:
        """For each text, the stems of its words with spaces between them."""
        if len(self._known) > _MOST_REMEMBERED:
            self._known = {}  # A new one, as another call may be waiting to read the old.
        known = self._known
        stems = {text: list(map(known.get, _words(text))) for text in texts}
        if unfinished := {text: _words(text) for text, own in stems.items() if None in own}:
            found = await stems_of(db, set().union(*unfinished.values()).difference(known))
            known.update((word, " ".join(own)) for word, own in found.items())
            stems |= {text: list(map(known.get, words)) for text, words in unfinished.items()}
        return {text: " ".join(filter(None, own)) for text, own in stems.items()}


def _words(text: str) -> list[str]:
    return search_words(text).split()
