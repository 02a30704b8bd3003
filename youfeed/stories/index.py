"""Finds the open stories that share words with a headline, and tells how rare a word is."""

import math
from array import array
from bisect import bisect_left, insort
from collections.abc import Collection, Mapping
from itertools import islice

_ID_BITS = 36
_ID = (1 << _ID_BITS) - 1
# A posting has no room for these, so every index has at least that many bits' worth of arrays.
_LOW_BITS = 32 - (64 - _ID_BITS)
_COUNTER = (1 << 20) - 1

# These keep the cost of a search flat, however many stories are open.
_TERMS_A_SEARCH = 18
_STORIES_A_TERM = 80
_STORIES_A_SEARCH = 250
# Of the vector's weights. A story that shares less is too unlike it to be worth unpacking.
_WORTH_COMPARING = 0.3
_RARE = 10


class _SparseCounts(dict[int, int]):
    def __missing__(self, key: int) -> int:
        return 0

    def __setitem__(self, key: int, count: int) -> None:
        if count:
            super().__setitem__(key, count)
        else:
            del self[key]


class Index:
    """Finds the open stories that have a term.

    A dict of sets would take ten times the memory. Here a posting is one 64-bit number, the rest of
    the term's hash and then the story's id, in a sorted array that the hash's low bits choose.
    """

    def __init__(self, *, is_small: bool = False) -> None:
        """A small one starts at 2 kB and not at 4 MB, but takes more for each story."""
        self._shard = (1 << (_LOW_BITS if is_small else 12)) - 1
        self._shards = [array("Q") for _ in range(self._shard + 1)]
        self._counts = _SparseCounts() if is_small else array("I", [0]) * (_COUNTER + 1)
        self._stories = 0

    def replace(self, story: int, old: Collection[int] | None, new: Collection[int] | None) -> None:
        """Changes a story's terms, given heaviest first. None is a story that is not open."""
        self._stories += (new is not None) - (old is not None)
        old, new = old or (), new or ()
        counts = self._counts
        for term in old:
            counts[term & _COUNTER] -= 1
        for term in new:
            counts[term & _COUNTER] += 1
        before, after = _leading(old), _leading(new)
        for term in before - after:
            shard = self._shards[term & self._shard]
            del shard[bisect_left(shard, term >> _LOW_BITS << _ID_BITS | story)]
        for term in after - before:
            insort(self._shards[term & self._shard], term >> _LOW_BITS << _ID_BITS | story)

    def weigh(self, terms: Mapping[int, float], rarest: int = 1) -> dict[int, float]:
        """The TF-IDF vector, of length 1.

        Rarity is counted in stories. Counted in entries, a big event would make its own words
        look common, and fall apart. `rarest` is added to every count.
        """
        counts, stories, log1p = self._counts, self._stories + 50, math.log1p
        weights = [
            weight * log1p(stories / (counts[term & _COUNTER] + rarest)) ** 1.25
            for term, weight in terms.items()
        ]
        length = math.hypot(*weights)
        return {term: weight / length for term, weight in zip(terms, weights, strict=True)}

    def search(self, vector: Mapping[int, float]) -> list[int]:
        """The stories that share two terms with a vector, or a rare and heavy one, best first."""
        found: list[tuple[float, set[int]]] = []
        seen: set[int] = set()
        likely: set[int] = set()
        for term in sorted(vector, key=vector.__getitem__, reverse=True)[:_TERMS_A_SEARCH]:
            if stories := self._newest_with(term):
                found.append((vector[term], stories))
                is_enough = len(stories) <= _RARE and vector[term] >= _WORTH_COMPARING
                likely |= stories if is_enough else seen & stories
                seen |= stories
                if len(seen) >= _STORIES_A_SEARCH:
                    break
        scores = dict.fromkeys(likely, 0.0)
        for weight, stories in found:
            for story in stories & likely:
                scores[story] += weight
        best = sorted(zip(scores.values(), scores, strict=True), reverse=True)
        return [story for score, story in best if score >= _WORTH_COMPARING]

    def _newest_with(self, term: int) -> set[int]:
        shard, first = self._shards[term & self._shard], term >> _LOW_BITS << _ID_BITS
        end = bisect_left(shard, first + _ID)
        start = bisect_left(shard, first, max(0, end - _STORIES_A_TERM), end)
        return set(map(first.__xor__, shard[start:end]))


def _leading(terms: Collection[int]) -> set[int]:
    """The terms that a story is found by. The others only count once it is compared."""
    return set(islice(terms, max(12, len(terms) // 2)))
