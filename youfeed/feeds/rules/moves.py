"""When a permanent redirect is believed. Sites publish mistaken ones, and take them back."""

from youfeed.feeds.types import Move

SIGHTINGS = 3


def after_poll(move: Move, permanently_at: str | None) -> Move:
    """`permanently_at` is where a chain of only 301 and 308 led to a real feed, if one did."""
    if permanently_at is None:
        return Move()
    before = move.move_sightings if move.moving_to == permanently_at else 0
    return Move(permanently_at, before + 1)


def may_settle_next(move: Move) -> bool:
    return move.move_sightings == SIGHTINGS - 1


def is_settled(move: Move) -> bool:
    return move.move_sightings >= SIGHTINGS
