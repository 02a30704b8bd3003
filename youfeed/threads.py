"""Keeps heavy work, such as parsing a large document, from stalling the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

# One, as more would only share the interpreter's lock and hold more documents in memory.
_THREAD = ThreadPoolExecutor(1, "compute")


@dataclass
class Turn:
    """A request's use of the thread."""

    # Its user's, so that one of their jobs at most is in line.
    lock: asyncio.Lock
    seconds: float = 0

    def timed(self, work: Callable[[], T]) -> T:
        started = time.thread_time()
        try:
            return work()
        finally:
            self.seconds += time.thread_time() - started


TURN: ContextVar[Turn | None] = ContextVar("turn", default=None)


async def compute(work: Callable[[], T], *, is_heavy: bool) -> T:
    if not is_heavy:
        return work()
    turn = TURN.get() or Turn(asyncio.Lock())
    async with turn.lock:
        return await asyncio.get_running_loop().run_in_executor(_THREAD, turn.timed, work)
