"""Puts a story in the subject that it is most like: the running affair that it develops.

A subject is no more than the open stories that bear its id, so it needs no state of its own. The
words that they share add up, and outweigh those of any one event. A story looks for a subject
while it has none in common with another, and subjects never merge, so no headline moves others.
"""

from bisect import bisect_left, insort
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

from youfeed.stories.index import Index
from youfeed.stories.profile import Profile, heaviest

# A subject is told by the words that several stories have, so rarer ones gain little more weight.
_RAREST = 10
_LEAST_COSINE = 0.17
_SUBJECTS_TRIED = 3
# An affair moves on, so only its latest stories speak for it.
_LATEST = 24
_TERMS_A_STORY = 24


class Subjects:
    """The subjects of one circle's open stories."""

    def __init__(self, open_stories: Mapping[int, bytes], index: Index) -> None:
        self._open, self._index = open_stories, index
        # Each subject's stories, in order, without the one that it has its id from.
        self._joined: dict[int, list[int]] = {}

    def move(self, story: int, old: int, new: int) -> None:
        """Follows a change of a profile's `subject`. A story that is not open has 0."""
        if old:
            del self._joined[old][bisect_left(self._joined[old], story)]
            if not self._joined[old]:
                del self._joined[old]
        if new:
            insort(self._joined.setdefault(new, []), story)

    def has_followers(self, story: int) -> bool:
        return story in self._joined

    def nearest(self, story: int, profile: Profile) -> int | None:
        vector = self._index.weigh(profile.terms, _RAREST)
        cosines: dict[int, float] = {}
        for other in self._index.search(vector):
            subject = Profile.subject_of(self._open[other]) or other
            if other != story and subject not in cosines:
                cosines[subject] = self._cosine(vector, subject)
                if len(cosines) == _SUBJECTS_TRIED:
                    break
        best = max(cosines, key=cosines.__getitem__, default=None)
        return best if best and cosines[best] >= _LEAST_COSINE else None

    def _cosine(self, vector: dict[int, float], subject: int) -> float:
        stories = [subject, *self._joined.get(subject, [])[-_LATEST:]]
        terms = _sum(tuple(self._open[story] for story in stories if story in self._open))
        if len(shared := sorted(vector.keys() & terms)) < 2:
            return 0  # One word can be a namesake.
        theirs = self._index.weigh(terms, _RAREST)
        return sum(vector[term] * theirs[term] for term in shared)


@lru_cache(maxsize=256)
def _sum(packed: tuple[bytes, ...]) -> dict[int, float]:
    """A big story counts for more than a lone entry, but does not drown it."""
    if len(packed) == 1:
        return Profile.unpack(packed[0]).terms
    sums: dict[int, float] = {}
    for profile in map(Profile.unpack, packed):
        share = profile.size**-0.5
        for term, weight in islice(profile.terms.items(), _TERMS_A_STORY):
            sums[term] = sums.get(term, 0.0) + weight * share
    return heaviest(sums)
