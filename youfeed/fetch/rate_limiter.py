"""Takes a turn from the database, at the last moment before a request's bytes go out."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from random import Random
from typing import NamedTuple

from youfeed.db import locks
from youfeed.db.batcher import Batcher
from youfeed.db.database import Database
from youfeed.display import iso
from youfeed.errors import Busy, Cause, FetchError
from youfeed.fetch.downloader import WentStale
from youfeed.fetch.rules.hosts import Hold
from youfeed.fetch.rules.turns import SLACK
from youfeed.fetch.slots import Slot, Slots
from youfeed.fetch.store import turns
from youfeed.fetch.visit import Visit
from youfeed.units import FOREVER

# No connection is held open for a turn that is further off than this.
_NEAR = 1.5
_MOST_SLACK = 5
_SLACK_HALF_LIFE = 2


class TurnIsFar(Exception):
    """Another process took the turn, and the next is far off: hang up and wait in line again."""


class Turn(NamedTuple):
    at: datetime
    host_has_record: bool


class _Reply(NamedTuple):
    answer: turns.Answer
    asked_at: float
    extra_slack: float


class RateLimiter:
    def __init__(self, db: Database, slots: Slots, random: Random) -> None:
        self._db = db
        self._slots = slots
        self._random = random
        self._ask = Batcher(self._ask_all)
        self._give_back = Batcher(partial(turns.give_back, db))
        self._needed_slack = (0.0, time.monotonic())

    async def take(
        self, ask: turns.Ask, host: Slot, address: Slot, visit: Visit, is_open: Callable[[], bool]
    ) -> Turn:
        """The caller must send at once, without awaiting anything first."""
        # One asker at a time for each slot, and the address only once the host is due.
        async with host.asking:
            while True:
                await self._until_due(host)
                async with address.asking:
                    await self._until_due(address)
                    self._check(host, visit, is_open)
                    if turn := await self._try(ask, host, address, visit, is_open):
                        return turn

    async def _try(
        self, ask: turns.Ask, host: Slot, address: Slot, visit: Visit, is_open: Callable[[], bool]
    ) -> Turn | None:
        answer, asked_at, extra_slack = await self._ask(ask)
        now = time.monotonic()
        if answer.hold:
            raise held(answer.hold, host.name)
        if answer.granted_at is None:
            host.last_turn = now + answer.host_wait - ask.host_spacing
            address.last_turn = now + answer.address_wait - ask.address_spacing
            return None
        slack = SLACK + extra_slack
        self._note_delay(min(now - asked_at, 2 * slack), now)
        address.last_turn = now + extra_slack
        unused = (ask.host, answer.granted_at, extra_slack, ask.host_spacing)
        try:
            self._check(host, visit, is_open)
        except (FetchError, WentStale):
            await self._give_back(unused)
            raise
        if now - asked_at > slack:
            # Sent now, it could arrive on top of the next turn's request.
            await self._give_back(unused)
            return None
        host.last_turn = now + extra_slack
        return Turn(answer.granted_at, answer.has_record)

    def _check(self, host: Slot, visit: Visit, is_open: Callable[[], bool]) -> None:
        if host.is_pausing:
            soon = self._db.now() + timedelta(seconds=1)
            raise held(
                Hold(host.name, Cause.PAUSED, soon, f"{host.name} wants a pause."), host.name
            )
        if not visit.is_wanted():
            raise Busy("The feed's lease ran out before its turn", self._db.now())
        if locks.is_lost():
            raise Busy("Another process has taken this work over", self._db.now())
        if not is_open():
            raise WentStale

    async def _until_due(self, slot: Slot) -> None:
        wait = slot.last_turn + slot.spacing - time.monotonic()
        if wait > _NEAR:
            raise TurnIsFar
        # A little chance in the race for a turn, so that the quickest process does not take all.
        await self._slots.nap(
            wait + self._random.random() * min(wait / 20, 0.01) if wait > 0 else 0
        )

    async def _ask_all(self, asks: list[turns.Ask]) -> list[_Reply]:
        asked_at = time.monotonic()
        extra_slack = round(max(self._slack(asked_at) - SLACK, 0), 3)
        answers = await turns.take(self._db, asks, extra_slack)
        return [_Reply(answer, asked_at, extra_slack) for answer in answers]

    def _slack(self, now: float) -> float:
        """A loaded machine or a distant database needs wider turns, or it could use none."""
        needed, noted_at = self._needed_slack
        return float(needed * 0.5 ** ((now - noted_at) / _SLACK_HALF_LIFE))

    def _note_delay(self, delay: float, now: float) -> None:
        self._needed_slack = (max(self._slack(now), min(2 * delay, _MOST_SLACK)), now)


def held(hold: Hold, host: str) -> FetchError:
    ending = "." if hold.until == FOREVER else f" (until {iso(hold.until)})."
    return FetchError(
        hold.cause, hold.reason.removesuffix(".") + ending, retry_at=hold.until, host=host
    )
