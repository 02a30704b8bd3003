"""Keeps heavy work, such as parsing a large document, from stalling the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# One, as more would only share the interpreter's lock and hold more documents in memory.
_THREAD = ThreadPoolExecutor(1, "compute")
# The lock of the user on whose behalf a task works, so that one of their jobs at most is in line.
TURN: ContextVar[asyncio.Lock | None] = ContextVar("turn", default=None)


async def compute(work: Callable[[], T], *, is_heavy: bool) -> T:
    if not is_heavy:
        return work()
    async with TURN.get() or nullcontext():
        return await asyncio.get_running_loop().run_in_executor(_THREAD, work)
