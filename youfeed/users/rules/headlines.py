"""Which of a story's headlines tells it best."""

import math
from collections import Counter
from collections.abc import Sequence

from youfeed.entries.types import Entry
from youfeed.words import search_words, stem


def best_headline(entries: Sequence[Entry]) -> Entry:
    """The one that says most of what the others say, in the fewest words. Of equals, the first out.

    So a plain report goes before a teaser, an opinion or a side of the story.
    """
    stems = {entry.id: _stems(entry.title or "") for entry in entries}
    # Agencies' titles are printed by many, and would outvote all that are written afresh.
    distinct = {frozenset(own) for own in stems.values()}
    titles_with = Counter(one for own in distinct for one in own)

    def merit(entry: Entry) -> tuple[bool, bool, float, float, int]:
        own, title = stems[entry.id], entry.title or ""
        shared = sum(titles_with[one] - 1 for one in own) / math.sqrt(len(own) or 1)
        is_whole = not title.endswith(("…", "..."))
        return bool(title), is_whole, shared, -entry.published_at.timestamp(), -entry.id

    return max(entries, key=merit)


def _stems(title: str) -> set[str]:
    # Shorter words say little, in any language.
    return {stem(word) for word in search_words(title) if len(word) > 3}
