"""The values of keys."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Scope(StrEnum):
    """What a key opens."""

    READER = "reader"
    CHANGES = "changes"
    METRICS = "metrics"
    ADMIN = "admin"


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    scope: Scope
    created_at: datetime


@dataclass(frozen=True, slots=True)
class NewKey:
    name: str
    scope: Scope
    # The secret itself, which is not stored.
    key: str
