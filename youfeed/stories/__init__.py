"""Stories: the entries that report one event.

The grouper is in `grouping`, and only a process that groups imports it.
"""

from youfeed.stories.progress import grouped_present, lag, regroup
from youfeed.stories.store.merges import current_id, every_id, moved_since, revision, sweep_merges
from youfeed.stories.types import CONSUMER

__all__ = [
    "CONSUMER",
    "current_id",
    "every_id",
    "grouped_present",
    "lag",
    "moved_since",
    "regroup",
    "revision",
    "sweep_merges",
]
