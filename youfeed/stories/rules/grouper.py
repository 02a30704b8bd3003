"""Puts each headline in the open story that it is most like, or in a new one.

All of its state follows from the open stories' packed profiles and the next id. So a grouper that
is given those goes on exactly as the one that wrote them would, wherever batches begin and end.
"""

from collections.abc import Iterable

from youfeed.stories.rules.headlines import profile_of
from youfeed.stories.rules.index import Index
from youfeed.stories.rules.likeness import Side, apart_in_time, likeness, threshold
from youfeed.stories.rules.profile import Profile
from youfeed.stories.types import Grouping, Headline

OPEN_SECONDS = 3 * 24 * 3600
# Keeps the grouper under 100 MB even if every entry stands alone.
MAX_OPEN = 160_000
_CANDIDATES = 5


class Grouper:
    def __init__(self, next_id: int = 1, max_open: int = MAX_OPEN) -> None:
        self.next_id = next_id
        self._oldest = next_id
        self._max_open = max_open
        self._open: dict[int, bytes] = {}
        self._index = Index()
        self._batch = Grouping()

    def __len__(self) -> int:
        return len(self._open)

    def restore(self, story: int, packed: bytes) -> None:
        self._open[story] = packed
        self._index.replace(story, None, Profile.unpack(packed).terms)
        self._oldest = min(self._oldest, story)

    def group(self, headlines: Iterable[Headline]) -> Grouping:
        batch = self._batch = Grouping()
        for headline in headlines:
            of_copies = (batch.stories.get(copy, story) for copy, story in headline.copies.items())
            story = next(filter(None, of_copies), None)
            batch.stories[headline.entry_id] = story or self._place(headline)
        batch.stories = {entry: self._survivor(story) for entry, story in batch.stories.items()}
        batch.merges = {story: self._survivor(story) for story in batch.merges}
        return batch

    def _place(self, headline: Headline) -> int:
        try:
            profile = profile_of(headline)
        except Exception as error:  # One entry must not hold up all that come after it.
            self._batch.unread[headline.entry_id] = repr(error)
            return self._new_id()
        self._close_old(now=profile.opened_at)
        nearest = self._nearest(profile)
        if nearest is None:
            story = self._new_id()
            self._write(story, None, profile)
            return story
        story, old = nearest
        grown = old.joined_by(profile)
        self._write(story, old, grown)
        # One more headline hardly moves a big story, so that looks for its like less often.
        if grown.size % (1 + grown.size // 8) == 0:
            while nearest := self._nearest(grown, itself=story):
                story, grown = self._merge((story, grown), nearest)
        return story

    def _nearest(self, profile: Profile, itself: int | None = None) -> tuple[int, Profile] | None:
        side = Side(profile, self._index.weigh(profile.terms))
        best, nearest = 0.0, None
        for story in self._index.search(side.vector, _CANDIDATES + (itself is not None)):
            if story == itself:
                continue
            other = Profile.unpack(self._open[story])
            if len(profile.terms.keys() & other.terms) < 2 or apart_in_time(profile, other):
                continue
            needed = threshold(profile, other, len(self), merging=itself is not None)
            score = likeness(side, Side(other, self._index.weigh(other.terms)), needed)
            if score > best:
                best, nearest = score, (story, other)
        return nearest

    def _merge(self, *pair: tuple[int, Profile]) -> tuple[int, Profile]:
        # The larger keeps its id, so that fewer entries move.
        (story, kept), (gone, taken) = sorted(pair, key=lambda one: (-one[1].size, one[0]))
        merged = kept.joined_by(taken)
        self._write(gone, taken, None)
        self._write(story, kept, merged)
        self._batch.merges[gone] = story
        return story, merged

    def _close_old(self, now: int) -> None:
        while self._oldest < self.next_id:
            if packed := self._open.get(self._oldest):
                profile = Profile.unpack(packed)
                if now - profile.opened_at <= OPEN_SECONDS and len(self) < self._max_open:
                    return
                self._write(self._oldest, profile, None)
            self._oldest += 1

    def _write(self, story: int, old: Profile | None, new: Profile | None) -> None:
        self._index.replace(story, old.terms if old else None, new.terms if new else None)
        if new:
            self._batch.profiles[story] = self._open[story] = new.pack()
        else:
            self._batch.profiles[story] = None
            del self._open[story]

    def _new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def _survivor(self, story: int) -> int:
        while story in self._batch.merges:
            story = self._batch.merges[story]
        return story
