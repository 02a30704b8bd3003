"""Where a query goes in the index of alerts."""

from youfeed.alerts.types import Key
from youfeed.entries.rules.search import Search

# Every entry is taken to have this stem. It lists queries that require none, such as `-calcio`.
ANY_STEM = ""


def keys_of(search: Search) -> set[Key]:
    """For each alternative its two longest stems, which are likely to be its rarest.

    An alert is listed only once under a stem, however many of its alternatives share that.
    """
    keys: dict[str, str] = {}
    for alternative in search.alternatives:
        longest = sorted(set(alternative.stems), key=lambda stem: (-len(stem), stem))
        stem, other, *_ = *longest, ANY_STEM, ANY_STEM
        keys[stem] = other if keys.get(stem, other) == other else ANY_STEM
    return {Key(*key) for key in keys.items()}
