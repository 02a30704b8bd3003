"""Where a query goes in the index of alerts."""

from youfeed.alerts.types import Key
from youfeed.entries.rules.search import Search

# Every entry is taken to have this stem. It lists queries that require none, such as `AI`.
ANY_STEM = ""
# A longer one might not fit a row of the index.
_LONGEST = 100


def keys_of(search: Search) -> set[Key]:
    """For each alternative its two longest stems, which are likely to be its rarest."""
    keys = set()
    for required in search.required_stems():
        usable = (stem for stem in required if len(stem) <= _LONGEST)
        stems = [*sorted(usable, key=lambda stem: (-len(stem), stem)), ANY_STEM, ANY_STEM]
        keys.add(Key(*stems[:2]))
    return keys
