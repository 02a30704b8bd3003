"""What is remembered of a story: its terms, as hashes, and a few facts. Never its text."""

import struct
from dataclasses import dataclass
from operator import itemgetter

MAX_TERMS = 64
_MAX_SITES = 32
_MAX_DATES = 16
# The largest half-precision float, in which weights are packed.
_MAX_WEIGHT = 65504.0
_HEAD = struct.Struct("<qqqIIIBBBBB")


@dataclass(slots=True)
class Profile:
    """One headline, or the sum of a story's headlines. Times are in seconds since the epoch."""

    opened_at: int
    first_published: int
    last_published: int
    size: int
    # How many of the headlines are of a daily kind, and how many are about a certain date.
    daily: int
    dated: int
    # Term to weight, heaviest first.
    terms: dict[int, float]
    names: list[int]
    places: list[int]
    sites: set[int]
    dates: set[int]

    def joined_by(self, other: "Profile") -> "Profile":
        sums = self.terms.copy()
        for term, weight in other.terms.items():
            sums[term] = min(sums.get(term, 0.0) + weight, _MAX_WEIGHT)
        terms = heaviest(sums)
        names, places = {*self.names, *other.names}, {*self.places, *other.places}
        return Profile(
            opened_at=self.opened_at,
            first_published=min(self.first_published, other.first_published),
            last_published=max(self.last_published, other.last_published),
            size=self.size + other.size,
            daily=self.daily + other.daily,
            dated=self.dated + other.dated,
            terms=terms,
            names=[term for term in terms if term in names],
            places=[term for term in terms if term in places],
            sites=self.sites | other.sites,
            dates=self.dates | other.dates,
        )

    def pack(self) -> bytes:
        """The form kept in memory and in the database, a tenth of the object's size."""
        terms = list(self.terms)
        sites, dates = sorted(self.sites)[:_MAX_SITES], sorted(self.dates)[:_MAX_DATES]
        counts = len(terms), len(self.names), len(self.places), len(sites), len(dates)
        times = self.opened_at, self.first_published, self.last_published
        positions = bytes(terms.index(term) for term in (*self.names, *self.places))
        numbers = struct.pack(
            _layout(len(terms), len(sites), len(dates)),
            *terms,
            *self.terms.values(),
            *sites,
            *dates,
        )
        return _HEAD.pack(*times, self.size, self.daily, self.dated, *counts) + positions + numbers

    @classmethod
    def unpack(cls, packed: bytes) -> "Profile":
        head = _HEAD.unpack_from(packed)
        opened, first, last, size, daily, dated, terms, names, places, sites, dates = head
        start = _HEAD.size + names + places
        numbers = struct.unpack_from(_layout(terms, sites, dates), packed, start)
        marked = [numbers[position] for position in packed[_HEAD.size : start]]
        rest = numbers[2 * terms :]
        return cls(
            opened,
            first,
            last,
            size,
            daily,
            dated,
            dict(zip(numbers[:terms], numbers[terms : 2 * terms], strict=True)),
            marked[:names],
            marked[names:],
            set(rest[:sites]),
            set(rest[sites:]),
        )


def heaviest(terms: dict[int, float]) -> dict[int, float]:
    return dict(sorted(terms.items(), key=itemgetter(1), reverse=True)[:MAX_TERMS])


def _layout(terms: int, sites: int, dates: int) -> str:
    return f"<{terms}I{terms}e{sites}I{dates}H"
