"""Whether two profiles tell of one event. docs/stories.md has the reasons and the figures."""

import math
from dataclasses import dataclass

from youfeed.stories.rules.profile import Profile

_HOUR = 3600
_LONGEST_STORY = 36 * _HOUR
_LONGEST_DAILY = 12 * _HOUR
_NEXT_DAY = 18 * _HOUR

_THRESHOLD = 0.165
# The threshold is multiplied by these.
_TO_MERGE = 1.25
_ONE_SITE = 1.5
_LATE = 1.5
_PER_TENFOLD_CROWD = 0.2
_CROWD = 1000
# A big story has many sides, and a headline shows only one, so it is easier to join. Two big
# stories have had every chance to grow alike, so they are harder to merge.
_LARGER_POWER = -0.17
_SMALLER_POWER = 0.42
_GROWN = 50

# Shares of a profile's heaviest weight: of a term that its titles have, and of a place that counts.
_MAIN = 0.55
_USUAL = 0.25
_SAME_WORDING = 0.6


@dataclass(frozen=True, slots=True)
class Side:
    """A profile, with its terms weighed by their present rarity."""

    profile: Profile
    vector: dict[int, float]

    def heavy(self, terms: list[int], share: float) -> list[int]:
        weights = self.profile.terms
        least = share * next(iter(weights.values()))
        return [term for term in terms if weights[term] >= least]

    def mass(self, terms: list[int]) -> float:
        return sum(self.vector[term] ** 2 for term in terms)

    def lacks(self, terms: list[int]) -> list[int]:
        return [term for term in terms if term not in self.vector]


def apart_in_time(a: Profile, b: Profile) -> bool:
    span = max(a.last_published, b.last_published) - min(a.first_published, b.first_published)
    daily = 2 * a.daily >= a.size and 2 * b.daily >= b.size
    if span > (_LONGEST_DAILY if daily else _LONGEST_STORY):
        return True
    dated = 2 * a.dated >= a.size and 2 * b.dated >= b.size
    if dated and a.dates.isdisjoint(b.dates):
        return True
    # A paper that is back on the subject next day has something new, or a daily column.
    return _is_late(a, b) and not a.sites.isdisjoint(b.sites)


def threshold(a: Profile, b: Profile, open_stories: int, merging: bool) -> float:
    smaller, larger = sorted((a.size, b.size))
    needed: float = _THRESHOLD * min(larger, _GROWN) ** _LARGER_POWER
    if merging:
        needed *= _TO_MERGE * min(smaller, _GROWN) ** _SMALLER_POWER
    if _one_site(a, b):
        # What a site's headlines share is often just its habits.
        needed *= _ONE_SITE
    if _is_late(a, b):
        needed *= _LATE
    # The more stories are open, the nearer the nearest is by mere chance.
    return needed * (1 + _PER_TENFOLD_CROWD * math.log10(max(1, open_stories / _CROWD)))


def likeness(a: Side, b: Side, needed: float) -> float:
    """From 0 to 1: the cosine, less what speaks against it. Below `needed` it is 0."""
    shared = [term for term in a.vector if term in b.vector]
    cosine = sum(a.vector[term] * b.vector[term] for term in shared)
    # A few words in common can be chance, however rare they are.
    score = cosine * len(shared) / (len(shared) + 1)
    if score < needed:
        return 0
    score *= _agreement_of_names(a, b)
    if score < needed or _elsewhere(a, b) or _about_others(a, b, cosine):
        return 0
    if _one_site(a.profile, b.profile) and len(b.heavy(a.heavy(shared, _MAIN), _MAIN)) < 2:
        # Only the excerpts agree, as they do where a site puts one notice under every title.
        return 0
    return score


def _one_site(a: Profile, b: Profile) -> bool:
    return len(a.sites) == 1 and a.sites == b.sites


def _is_late(a: Profile, b: Profile) -> bool:
    return abs(a.first_published - b.first_published) > _NEXT_DAY


def _agreement_of_names(a: Side, b: Side) -> float:
    """1 if either side's names are all found in the other, down to 0.5 if none is."""
    found = [
        1 - one.mass(other.lacks(names)) / one.mass(names)
        for one, other in ((a, b), (b, a))
        if (names := one.profile.names)
    ]
    if len(found) == 2:
        return 0.5 + 0.5 * max(found)
    return 1 if any(found) else 0.85


def _elsewhere(a: Side, b: Side) -> bool:
    """Each says where it happened, and neither mentions the other's place."""
    return all(
        one.heavy(places := one.profile.places, _USUAL) and other.lacks(places) == places
        for one, other in ((a, b), (b, a))
    )


def _about_others(a: Side, b: Side, cosine: float) -> bool:
    """Each title has a name that the other lacks, in one formula or with no name in common."""
    names_a, names_b = a.heavy(a.profile.names, _MAIN), b.heavy(b.profile.names, _MAIN)
    only_a, only_b = b.lacks(names_a), a.lacks(names_b)
    if not (only_a and only_b):
        return False
    if only_a == names_a and only_b == names_b and min(len(only_a), len(only_b)) >= 2:
        return True
    without_them = (1 - a.mass(only_a)) * (1 - b.mass(only_b))
    return cosine**2 >= _SAME_WORDING**2 * without_them
