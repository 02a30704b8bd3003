"""Puts each headline in the open story that it is most like, or in a new one.

Each circle has its own open stories and word weights, which only its own headlines shape. What is
like a story of a more trusted circle goes into that story as a guest, and leaves no trace on it.
So a circle is grouped as if the less trusted ones, and other readers' own, did not exist.

All of the state follows from the open stories' packed profiles and the next id. So a grouper that
is given those goes on exactly as the one that wrote them would, wherever batches begin and end.
"""

import math
from array import array
from bisect import bisect_left, insort
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from youfeed.entries.changes import Circle
from youfeed.stories.headlines import profile_of
from youfeed.stories.profile import (
    Grouping,
    Headline,
    Profile,
    Side,
    apart_in_time,
    likeness,
    threshold,
)

OPEN_SECONDS = 3 * 24 * 3600
# For the listed feeds, and again for the operator's: about 100 MB if every entry stands alone.
# Readers' feeds have a quarter of it between them.
MAX_OPEN = 160_000
_CANDIDATES = 5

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


class _Stories:
    """The open stories of one circle."""

    def __init__(self, circle: int) -> None:
        self.circle = circle
        self.open: dict[int, bytes] = {}
        # Oldest first. Some may have closed.
        self.order: deque[int] = deque()
        self.index = Index(is_small=circle >= Circle.PRIVATE)

    def side(self, profile: Profile) -> Side:
        return Side(profile, self.index.weigh(profile.terms))

    def nearest(self, profile: Profile, itself: int | None = None) -> tuple[int, Profile] | None:
        """With `itself`, a story to merge that one with."""
        side, merging = self.side(profile), itself is not None
        best, nearest = 0.0, None
        for story in self.index.search(side.vector)[: _CANDIDATES + merging]:
            if story == itself:
                continue
            other = Profile.unpack(self.open[story])
            score = self.score(side, other, merging=merging)
            if score > best and not (merging and self._is_bridged(profile, other)):
                best, nearest = score, (story, other)
        return nearest

    def score(self, side: Side, other: Profile, *, merging: bool = False) -> float:
        one = side.profile
        if len(one.terms.keys() & other.terms) < 2 or apart_in_time(one, other):
            return 0
        needed = threshold(one, other, len(self.open), merging or min(one.size, other.size) > 1)
        return likeness(side, self.side(other), needed)

    def _is_bridged(self, a: Profile, b: Profile) -> bool:
        """Whether two stories of other sites are alike only thanks to the words of one."""
        ours, theirs = a.lone_voices(), b.lone_voices()
        shared = a.terms.keys() & b.terms
        return any(
            not self.score(self.side(a.without(voice)), b.without(voice), merging=True)
            for voice in {lone[term] for lone in (ours, theirs) for term in shared & lone.keys()}
            if [voice] not in (a.voices, b.voices)
        )

    def oldest(self) -> int:
        while self.order[0] not in self.open:
            self.order.popleft()
        return self.order[0]


class Grouper:
    def __init__(self, next_id: int = 1, max_open: int = MAX_OPEN) -> None:
        self.next_id = next_id
        self._max_open = max_open
        # Only those that have an open story.
        self._circles: dict[int, _Stories] = {}
        # The stories that may yet become guests: an index of them, and each one's circle.
        self._unlisted = Index()
        self._homes: dict[int, _Stories] = {}
        self._unlisted_order: deque[int] = deque()
        self._batch = Grouping()

    def __len__(self) -> int:
        return self._count(Circle.LISTED) + len(self._homes)

    def restore(self, story: int, circle: int, packed: bytes) -> None:
        """In the order of their ids."""
        self._open(story, circle, Profile.unpack(packed), packed)

    def group(self, headlines: Iterable[Headline]) -> Grouping:
        batch = self._batch = Grouping()
        for headline in headlines:
            batch.stories[headline.entry_id] = self._place(headline)
        batch.stories = {entry: self._survivor(story) for entry, story in batch.stories.items()}
        batch.merges = {story: self._survivor(story) for story in batch.merges}
        return batch

    def _place(self, headline: Headline) -> int:
        try:
            profile = profile_of(headline)
        except Exception as error:  # One entry must not hold up all that come after it.
            self._batch.unread[headline.entry_id] = repr(error)
            return self._new_id()
        circle = headline.circle
        self._close_old(circle, now=profile.opened_at)
        if host := self._host(circle, profile):
            return host
        own = self._circles.get(circle)
        if own and (nearest := own.nearest(profile)):
            return self._join(own, *nearest, profile)
        story, packed = self._new_id(), profile.pack()
        self._batch.profiles[story] = circle, packed
        self._take_guests(self._open(story, circle, profile, packed), story, profile)
        return story

    def _join(self, own: _Stories, story: int, old: Profile, headline: Profile) -> int:
        if not old.heeds(headline):
            return story
        grown = old.joined_by(headline)
        self._rewrite(own, story, old, grown)
        # One more headline hardly moves a big story, so that looks for its like less often.
        if grown.size % (1 + grown.size // 8) == 0:
            while nearest := own.nearest(grown, itself=story):
                story, grown = self._merge(own, (story, grown), nearest)
            self._take_guests(own, story, grown)
            if host := self._host(own.circle, grown):
                self._close(own, story, into=host)
        return story

    def _host(self, circle: int, profile: Profile) -> int | None:
        """The story that it is like in the most trusted circle above its own."""
        for above in range(min(circle, Circle.PRIVATE)):
            if (stories := self._circles.get(above)) and (nearest := stories.nearest(profile)):
                return nearest[0]
        return None

    def _take_guests(self, own: _Stories, story: int, profile: Profile) -> None:
        """Takes in the stories that less trusted circles began on the same event."""
        if own.circle >= Circle.PRIVATE or all(other <= own.circle for other in self._circles):
            return
        side, tried = own.side(profile), Counter[int]()
        for guest in self._unlisted.search(side.vector):
            home = self._homes[guest]
            tried[home.circle] += 1
            is_candidate = home.circle > own.circle and tried[home.circle] <= _CANDIDATES
            if is_candidate and own.score(side, Profile.unpack(home.open[guest])):
                self._close(home, guest, into=story)

    def _merge(self, own: _Stories, *pair: tuple[int, Profile]) -> tuple[int, Profile]:
        # The larger keeps its id, so that fewer entries move.
        (story, kept), (gone, taken) = sorted(pair, key=lambda one: (-one[1].size, one[0]))
        merged = kept.joined_by(taken)
        self._close(own, gone, into=story)
        self._rewrite(own, story, kept, merged)
        return story, merged

    def _close_old(self, circle: int, now: int) -> None:
        """By age, and to make room for one more. Only a listed headline closes a listed story."""

        def is_old(stories: _Stories, story: int) -> bool:
            return now - Profile.opening_of(stories.open[story]) > OPEN_SECONDS

        while (own := self._circles.get(circle)) and (
            len(own.open) >= self._max_open or is_old(own, own.oldest())
        ):
            self._close(own, own.oldest())
        # A circle whose feeds have fallen silent would never close its own.
        while self._unlisted_order:
            if home := self._homes.get(story := self._unlisted_order[0]):
                if not is_old(home, story):
                    break
                self._close(home, story)
            self._unlisted_order.popleft()
        of_readers = len(self._homes) - self._count(Circle.OPERATORS)
        if circle > Circle.OPERATORS and of_readers > self._max_open // 4:
            readers = (one for one in self._circles.values() if one.circle > Circle.OPERATORS)
            largest = max(readers, key=lambda one: (len(one.open), one.circle))
            self._close(largest, largest.oldest())

    def _open(self, story: int, circle: int, profile: Profile, packed: bytes) -> _Stories:
        own = self._circles.get(circle) or self._circles.setdefault(circle, _Stories(circle))
        own.open[story] = packed
        own.order.append(story)
        if circle != Circle.LISTED:
            self._homes[story] = own
            self._unlisted_order.append(story)
        self._reindex(own, story, None, profile.terms)
        return own

    def _rewrite(self, own: _Stories, story: int, old: Profile, new: Profile) -> None:
        own.open[story] = new.pack()
        self._batch.profiles[story] = own.circle, own.open[story]
        self._reindex(own, story, old.terms, new.terms)

    def _close(self, own: _Stories, story: int, into: int | None = None) -> None:
        self._reindex(own, story, Profile.unpack(own.open.pop(story)).terms, None)
        self._homes.pop(story, None)
        self._batch.profiles[story] = None
        if into:
            self._batch.merges[story] = into
        if not own.open:
            del self._circles[own.circle]

    def _reindex(self, own: _Stories, story: int, *old_and_new: dict[int, float] | None) -> None:
        own.index.replace(story, *old_and_new)
        if own.circle != Circle.LISTED:
            self._unlisted.replace(story, *old_and_new)

    def _count(self, circle: int) -> int:
        return len(self._circles[circle].open) if circle in self._circles else 0

    def _new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def _survivor(self, story: int) -> int:
        while story in self._batch.merges:
            story = self._batch.merges[story]
        return story


def _leading(terms: Collection[int]) -> set[int]:
    """The terms that a story is found by. The others only count once it is compared."""
    return set(islice(terms, max(12, len(terms) // 2)))
