"""Which of a document's entries are the stories that we have already."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from youfeed.formats.links import comparable
from youfeed.formats.types import Entry
from youfeed.hashing import digest

# Repeated guids and links that a feed remembers once they have left its document.
_AMBIGUOUS_KEPT = 200
_TELLING_SUMMARY = 40


class Keys(NamedTuple):
    """Hashes of all that may identify a story."""

    guid_key: int | None
    link_key: int | None
    title_key: int | None
    text_key: int | None
    dated_at: datetime | None


class Fresh(NamedTuple):
    """An item of the document whose fingerprint we have not stored."""

    fingerprint: int
    entry: Entry
    keys: Keys
    content_key: int
    part: int | None = None

    @classmethod
    def of(cls, fingerprint: int, entry: Entry, part: int | None = None) -> "Fresh":
        keys = Keys(
            digest(f"guid {comparable(entry.guid)}") if entry.guid else None,
            digest(comparable(entry.url)) if entry.url else None,
            digest(entry.title) if entry.title else None,
            digest(entry.summary) if entry.summary else None,
            entry.published_at,
        )
        shown = (entry.url, entry.title, entry.summary, entry.author, entry.image_url)
        return cls(fingerprint, entry, keys, digest("\n".join([s or "" for s in shown])), part)


class Stored(NamedTuple):
    id: int
    fingerprint: int
    keys: Keys
    content_key: int
    published_at: datetime
    first_seen_at: datetime
    is_listed: bool
    part: int | None = None


class Update(NamedTuple):
    id: int
    fresh: Fresh
    published_at: datetime
    # False when only keys change, which readers need not hear of.
    is_visible: bool


@dataclass(slots=True)
class Changes:
    new: list[Fresh] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    departed: list[int] = field(default_factory=list)
    ambiguous: list[int] = field(default_factory=list)


def reconcile(
    fresh: Sequence[Fresh],
    unchanged: Sequence[Stored],
    others: Sequence[Stored],
    ambiguous: Sequence[int],
    is_covered: Callable[[Stored], bool] = lambda _: True,
) -> Changes:
    """Match `fresh` items to `others`, the stored entries that no fingerprint accounted for.

    `is_covered` tells whether the document would list an entry if the feed still had it.
    """
    fresh = _without_doubles(fresh, [entry.keys for entry in unchanged])
    document = [entry.keys for entry in unchanged] + [item.keys for item in fresh]
    counts = Counter(key for keys in document for key in keys[:2] if key is not None)
    repeated = [key for key, times in counts.items() if times > 1]
    past = [key for key in ambiguous if counts[key] < 2]
    changes = Changes(ambiguous=past[-_AMBIGUOUS_KEPT:] + repeated)

    if not others:
        changes.new = fresh
        return changes

    matcher = _Matcher(fresh, others, {*ambiguous, *repeated})
    matcher.match_all(document, [entry.keys for entry in (*unchanged, *others)])
    changes.new = list(matcher.fresh.values())
    changes.updates = [u for item, entry in matcher.pairs if (u := _update(item, entry))]
    changes.departed = [e.id for e in matcher.stored.values() if e.is_listed and is_covered(e)]
    return changes


class _Matcher:
    """Pairs items with entries, one to one, by ever weaker evidence."""

    def __init__(self, fresh: Sequence[Fresh], stored: Sequence[Stored], ambiguous: set[int]):
        self.fresh = {item.fingerprint: item for item in fresh}
        # Of two entries with one key, the listed one and then the newer one wins.
        self.stored = {e.id: e for e in sorted(stored, key=lambda e: (e.is_listed, e.id))}
        self.pairs: list[tuple[Fresh, Stored]] = []
        self._ambiguous = ambiguous

    def match_all(self, document: list[Keys], known: list[Keys]) -> None:
        # First, because feeds that number their items by position hand a guid to another story.
        self._match(lambda k: self._link(k) and k.title_key and (k.link_key, k.title_key))
        self._match(self._guid)
        self._match(self._link)
        # With no guid or link to go by, two of title, date and text must agree.
        self._match(lambda k: k.title_key and k[1:], nameless=True)
        self._match(lambda k: k.title_key and (k.link_key, k.title_key, k.dated_at), nameless=True)
        self._match(lambda k: k.title_key and k[1:4], nameless=True, listed=True)
        self._match(lambda k: k.text_key and k.dated_at and (k.link_key, *k[3:]), nameless=True)
        if self.fresh and self.stored and len(document) > 1:
            self._match_renamed(document, known)

    def _match_renamed(self, document: list[Keys], known: list[Keys]) -> None:
        """Where the guid is the link, a new slug changes both. The date must then be telling."""
        dates = Counter(k.dated_at for k in document) | Counter(k.dated_at for k in known)
        texts = Counter(k.text_key for k in document) | Counter(k.text_key for k in known)
        telling = {
            item.keys.text_key
            for item in self.fresh.values()
            if len(item.entry.summary or "") >= _TELLING_SUMMARY and texts[item.keys.text_key] == 1
        }

        def date(keys: Keys) -> datetime | None:
            guid_is_its_own = keys.guid_key and not keys.link_key
            return keys.dated_at if dates[keys.dated_at] == 1 and not guid_is_its_own else None

        self._match(lambda k: date(k) and k.title_key and k[2:], listed=True)
        self._match(lambda k: date(k) and k.text_key in telling and k[3:], listed=True)

    def _match(
        self, key_of: Callable[[Keys], Hashable], *, nameless: bool = False, listed: bool = False
    ) -> None:
        if not self.fresh or not self.stored:
            return
        entries = {key_of(e.keys): e for e in self.stored.values() if e.is_listed or not listed}
        for item in list(self.fresh.values()):
            key = key_of(item.keys)
            if not key or key not in entries:
                continue
            # Two that each have a name of their own, and not the same, are two stories.
            if nameless and self._has_a_name(item.keys) and self._has_a_name(entries[key].keys):
                continue
            entry = entries.pop(key)
            self.pairs.append((self.fresh.pop(item.fingerprint), self.stored.pop(entry.id)))

    def _guid(self, keys: Keys) -> int | None:
        return None if keys.guid_key in self._ambiguous else keys.guid_key

    def _link(self, keys: Keys) -> int | None:
        return None if keys.link_key in self._ambiguous else keys.link_key

    def _has_a_name(self, keys: Keys) -> bool:
        return bool(self._guid(keys) or self._link(keys))


def _without_doubles(fresh: Iterable[Fresh], listed: Iterable[Keys]) -> list[Fresh]:
    """A story listed twice is one story, and does not make its guid or link ambiguous."""

    def signatures(keys: Keys) -> set[Hashable]:
        by_content = keys[1:]
        by_guid = (keys.guid_key, keys.link_key, keys.title_key, keys.dated_at, "guid")
        if not keys.guid_key:
            return {by_content}
        return {by_guid, by_content} if keys.link_key and keys.dated_at else {by_guid}

    seen = {signature for keys in listed for signature in signatures(keys)}
    kept = []
    for item in fresh:
        if seen.isdisjoint(own := signatures(item.keys)):
            kept.append(item)
        seen |= own
    return kept


def _update(item: Fresh, entry: Stored) -> Update | None:
    # A corrected date counts. One bumped past our first sight would only shuffle timelines.
    date = item.keys.dated_at
    published_at = date if date and date <= entry.first_seen_at else entry.published_at
    is_visible = item.content_key != entry.content_key or published_at != entry.published_at
    if is_visible or item.keys != entry.keys or item.part != entry.part or not entry.is_listed:
        return Update(entry.id, item, published_at, is_visible)
    return None
