"""youfeed: a polite feed poller. `parse_feed` and `RobotsRules` need no network or database."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "2.0.0"
__all__ = ["FormatError", "RobotsRules", "YoufeedError", "parse_feed"]

if TYPE_CHECKING:
    from youfeed.errors import FormatError, YoufeedError
    from youfeed.formats.feeds import parse_feed
    from youfeed.formats.robots import RobotsRules

_HOMES = {
    "FormatError": "youfeed.errors",
    "RobotsRules": "youfeed.formats.robots",
    "YoufeedError": "youfeed.errors",
    "parse_feed": "youfeed.formats.feeds",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that a listing command does not pay for the parsers.
    if name not in _HOMES:
        raise AttributeError(f"module 'youfeed' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
