"""What a message says, and when it is tried again."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime

from youfeed.alerts.types import Candidate, Event
from youfeed.display import to_json
from youfeed.entries.types import Entry
from youfeed.units import MINUTE

# Short, as this is also how long a receiver that is back may wait for its next message.
LONGEST_BACK_OFF = 5 * MINUTE


def body(event: Event, at: datetime, data: object) -> str:
    return to_json({"type": event, "timestamp": at, "data": data})


def alert_bodies(at: datetime, entries: Sequence[Entry], fired: Sequence[Candidate]) -> list[str]:
    # Made plain once, as an entry may fire thousands of alerts.
    plain = {entry["id"]: entry for entry in json.loads(to_json(entries))}
    return [
        body(Event.ALERT, at, {"user": user, "alert_id": alert_id, "entry": plain[entry_id]})
        for entry_id, alert_id, user, _ in fired
    ]


def back_off(failures: int) -> float:
    """Seconds to wait. No jitter: a receiver has one sender, so there is no herd to spread."""
    return float(min(2 ** min(failures - 1, 20), LONGEST_BACK_OFF))


def ids_in(page_body: str) -> tuple[list[int], list[int]]:
    """Of the entries and the feeds that a `changes` message shows."""
    page = json.loads(page_body)["data"]
    return [entry["id"] for entry in page["entries"]], [feed["id"] for feed in page["feeds"]]


def without(page_body: str, entry_ids: Collection[int], feed_ids: Collection[int]) -> str:
    message = json.loads(page_body)
    for name, ids in (("entries", entry_ids), ("feeds", feed_ids)):
        message["data"][name] = [one for one in message["data"][name] if one["id"] not in ids]
    return to_json(message)
