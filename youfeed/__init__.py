"""youfeed: a polite feed poller. `parse_feed` and `RobotsRules` need no network or database."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from youfeed.errors import FormatError, YoufeedError
    from youfeed.parsing.feeds import parse_feed
    from youfeed.parsing.robots import RobotsRules


__version__ = "2.0.0"
__all__ = ["FormatError", "RobotsRules", "YoufeedError", "parse_feed"]

_HOMES = {
    "FormatError": "youfeed.errors",
    "RobotsRules": "youfeed.parsing.robots",
    "YoufeedError": "youfeed.errors",
    "parse_feed": "youfeed.parsing.feeds",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that a listing command does not pay for the parsers.
    if name not in _HOMES:
        raise AttributeError(f"module 'youfeed' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
