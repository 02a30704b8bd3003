"""The operator's side: interventions and their record, reports and housekeeping."""

from youfeed.admin.store.overviews import (
    browse_trouble,
    browse_users,
    count_entries,
    holdings,
    link_of,
    newest_trouble,
)
from youfeed.admin.store.record import browse_record, carry_over

__all__ = [
    "browse_record",
    "browse_trouble",
    "browse_users",
    "carry_over",
    "count_entries",
    "holdings",
    "link_of",
    "newest_trouble",
]
