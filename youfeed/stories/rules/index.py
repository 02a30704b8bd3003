"""Which open stories have a term, and how many.

A dict of sets would take ten times the memory. Here a posting is one 64-bit number, the rest of
the term's hash and then the story's id, in a sorted array that the hash's low bits choose.
"""

import heapq
import math
from array import array
from bisect import bisect_left, insort
from collections.abc import Collection, Mapping
from itertools import islice

_SHARD_BITS = 12
_SHARD = (1 << _SHARD_BITS) - 1
_ID_BITS = 64 - (32 - _SHARD_BITS)
_ID = (1 << _ID_BITS) - 1
_COUNTER = (1 << 20) - 1

# These two keep the cost of a search flat, however many stories are open.
_POSTINGS_A_TERM = 150
_POSTINGS_A_SEARCH = 600
# Of the vector's weights. A story that shares less is too unlike it to be worth unpacking.
_WORTH_COMPARING = 0.3


class Index:
    def __init__(self) -> None:
        self._shards = [array("Q") for _ in range(_SHARD + 1)]
        self._counts = array("I", [0]) * (_COUNTER + 1)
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
            shard = self._shards[term & _SHARD]
            del shard[bisect_left(shard, term >> _SHARD_BITS << _ID_BITS | story)]
        for term in after - before:
            insort(self._shards[term & _SHARD], term >> _SHARD_BITS << _ID_BITS | story)

    def weigh(self, terms: Mapping[int, float]) -> dict[int, float]:
        """The TF-IDF vector, of length 1.

        Rarity is counted in stories. Counted in entries, a big event would make its own words
        look common, and fall apart.
        """
        counts, stories, log1p = self._counts, self._stories + 50, math.log1p
        weights = [
            weight * log1p(stories / (counts[term & _COUNTER] + 1)) ** 1.25
            for term, weight in terms.items()
        ]
        length = math.hypot(*weights)
        return {term: weight / length for term, weight in zip(terms, weights, strict=True)}

    def search(self, vector: Mapping[int, float], limit: int) -> list[int]:
        """The stories that share the most with a vector. Among equals, the newest."""
        scores: dict[int, float] = {}
        budget = _POSTINGS_A_SEARCH
        for term in sorted(vector, key=vector.__getitem__, reverse=True):
            shard, first = self._shards[term & _SHARD], term >> _SHARD_BITS << _ID_BITS
            end = bisect_left(shard, first + _ID)
            start = bisect_left(shard, first, max(0, end - _POSTINGS_A_TERM), end)
            weight = vector[term]
            for posting in shard[start:end]:
                story = posting - first
                scores[story] = scores.get(story, 0.0) + weight
            budget -= end - start
            if budget <= 0:
                break
        best = heapq.nlargest(limit, zip(scores.values(), scores, strict=True))
        return [story for score, story in best if score >= _WORTH_COMPARING]


def _leading(terms: Collection[int]) -> set[int]:
    """The terms that a story is found by. The others only count once it is compared."""
    return set(islice(terms, max(12, len(terms) // 2)))
