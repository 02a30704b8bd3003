"""The values of keys."""

from enum import StrEnum


class Scope(StrEnum):
    """What a key opens."""

    READER = "reader"
    CHANGES = "changes"
    METRICS = "metrics"
    ADMIN = "admin"
