"""What is remembered of a story: its terms, as hashes, and a few facts. Never its text."""

import struct
from array import array
from dataclasses import dataclass, replace
from operator import itemgetter

MAX_TERMS = 64
_MAX_SITES = 32
_MAX_DATES = 16
_MAX_VOICES = 64
_TIMES_HEARD = 2
_SEVERAL = 255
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
    # The sites whose feeds have added to it: once for each headline, unless there is only one.
    voices: list[int]
    # For each term, the position of the one voice that has used it, or _SEVERAL.
    speakers: bytes

    def heeds(self, headline: "Profile") -> bool:
        """Whether a headline that joins it also shapes it. No site may steer it by insisting."""
        is_full = len(self.voices) >= _MAX_VOICES
        return not is_full and self.voices.count(headline.voices[0]) < _TIMES_HEARD

    def lone_voices(self) -> dict[int, int]:
        """The terms that only one voice has used, each with that voice."""
        pairs = zip(self.terms, self.speakers, strict=False)
        return {term: self.voices[at] for term, at in pairs if at != _SEVERAL}

    def without(self, voice: int) -> "Profile":
        """For comparing only: less the terms that it has from that voice alone."""
        lone = self.lone_voices()
        terms = {term: weight for term, weight in self.terms.items() if lone.get(term) != voice}
        names, places = ([t for t in own if t in terms] for own in (self.names, self.places))
        size = max(1, self.size - self.voices.count(voice))
        return replace(self, size=size, terms=terms, names=names, places=places)

    def joined_by(self, other: "Profile") -> "Profile":
        sums = self.terms.copy()
        for term, weight in other.terms.items():
            sums[term] = min(sums.get(term, 0.0) + weight, _MAX_WEIGHT)
        terms = heaviest(sums)
        names, places = {*self.names, *other.names}, {*self.places, *other.places}
        voices = self.voices + other.voices
        voices = voices[: _MAX_VOICES if len(set(voices)) > 1 else 1]
        ours, theirs = self.lone_voices(), other.lone_voices()
        lone = ours | theirs
        for term in self.terms.keys() & other.terms:
            if ours.get(term) != theirs.get(term):
                del lone[term]
        position: dict[int | None, int] = {voice: at for at, voice in enumerate(voices)}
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
            voices=voices,
            speakers=bytes(position.get(lone.get(term), _SEVERAL) for term in terms),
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
        head = _HEAD.pack(*times, self.size, self.daily, self.dated, *counts)
        return head + positions + numbers + self.speakers + array("I", self.voices).tobytes()

    @staticmethod
    def opening_of(packed: bytes) -> int:
        return int(_HEAD.unpack_from(packed)[0])

    @classmethod
    def unpack(cls, packed: bytes) -> "Profile":
        head = _HEAD.unpack_from(packed)
        opened, first, last, size, daily, dated, terms, names, places, sites, dates = head
        start = _HEAD.size + names + places
        layout = _layout(terms, sites, dates)
        numbers = struct.unpack_from(layout, packed, start)
        tail = packed[start + struct.calcsize(layout) :]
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
            array("I", tail[terms:]).tolist(),
            tail[:terms],
        )


def heaviest(terms: dict[int, float]) -> dict[int, float]:
    return dict(sorted(terms.items(), key=itemgetter(1), reverse=True)[:MAX_TERMS])


def _layout(terms: int, sites: int, dates: int) -> str:
    return f"<{terms}I{terms}e{sites}I{dates}H"
