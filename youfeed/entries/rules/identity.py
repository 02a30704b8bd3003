"""Which of a document's items are entries that we have already."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from youfeed.entries.rules.keys import Fresh, Keys, Stored
from youfeed.entries.rules.matching import Matcher
from youfeed.entries.types import UNCONFIRMED

__all__ = ["Changes", "Fresh", "Keys", "Stored", "Update", "doubtful", "reconcile"]

# Repeated guids and links that a feed remembers once they have left its document.
_AMBIGUOUS_KEPT = 200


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
    # Whether the feed had more new items than it may store.
    has_left_out: bool = False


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

    matcher = Matcher(fresh, unchanged, others, {*ambiguous, *repeated}, is_covered)
    matcher.match_all()
    changes.new = list(matcher.fresh.values())
    changes.updates = [u for item, entry in matcher.pairs if (u := _update(item, entry))]
    changes.departed = [e.id for e in matcher.stored.values() if matcher.has_just_left(e)]
    # A link that has led to two articles stands for neither, or reading one would mark both.
    left = (entry for entry in matcher.stored.values() if entry.fingerprint != UNCONFIRMED)
    old_links = {entry.keys.link_key for entry in left} - {*changes.ambiguous}
    new_links = {item.keys.link_key for item in changes.new}
    changes.ambiguous += filter(None, old_links & new_links)
    return changes


def doubtful(fresh: Sequence[Fresh], others: Iterable[Stored]) -> list[int]:
    """The ids of the entries that `reconcile` may need the link and excerpt of."""
    names = {item.keys[:2] for item in fresh if item.keys.guid_key}
    contents = {item.keys[1:4] for item in fresh}
    clues = {clue for item in fresh for clue in _clues(item.keys)}
    return [
        entry.id
        for entry in others
        if entry.keys[:2] not in names
        and entry.keys[1:4] not in contents
        and not clues.isdisjoint(_clues(entry.keys, is_listed=entry.is_listed))
    ]


def _clues(keys: Keys, *, is_listed: bool = True) -> Iterable[Hashable]:
    weak = (keys.title_key, keys.dated_at) if is_listed else ()
    return filter(None, (keys.link_key, (keys.title_key, keys.dated_at), *weak))


def _without_doubles(fresh: Iterable[Fresh], listed: Iterable[Keys]) -> list[Fresh]:
    """An item listed twice is one entry, and does not make its guid or link ambiguous."""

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
    is_unconfirmed = entry.fingerprint == UNCONFIRMED
    known_date = entry.first_seen_at if is_unconfirmed else entry.published_at
    published_at = date if date and date <= entry.first_seen_at else known_date
    is_edited = (item.content_key, item.details_key) != (entry.content_key, entry.details_key)
    is_visible = is_edited or published_at != entry.published_at
    is_as_stored = (item.keys, item.part) == (entry.keys, entry.part)
    if is_visible or not is_as_stored or not entry.is_listed or is_unconfirmed:
        return Update(entry.id, item, published_at, is_visible)
    return None
