"""Which of a story's headlines tells it best."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from youfeed.entries.types import Entry

# The start of a word of four letters or more, which stands in for its stem.
_STEM = re.compile(r"\b(\w{4,5})\w*")


def best_headline(entries: Sequence[Entry]) -> Entry:
    """The one that says most of what the others say, in the fewest words. Of equals, the first out.

    So a plain report goes before a teaser, an opinion or a side of the story.
    """
    stems = {entry.id: set(_STEM.findall((entry.title or "").casefold())) for entry in entries}
    # Agencies' titles are printed by many, and would outvote all that are written afresh.
    distinct = {frozenset(own) for own in stems.values()}
    titles_with = Counter(stem for own in distinct for stem in own)

    def merit(entry: Entry) -> tuple[bool, bool, float, float, int]:
        own, title = stems[entry.id], entry.title or ""
        shared = sum(titles_with[stem] - 1 for stem in own) / math.sqrt(len(own) or 1)
        is_whole = not title.endswith(("…", "..."))
        return bool(title), is_whole, shared, -entry.published_at.timestamp(), -entry.id

    return max(entries, key=merit)
