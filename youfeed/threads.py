"""Work that goes on beside its caller: background tasks, and a thread for heavy computing."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from youfeed import log
from youfeed.errors import DatabaseUnavailable

T = TypeVar("T")

# One, as more would only share the interpreter's lock and hold more documents in memory.
_THREAD = ThreadPoolExecutor(1, "compute")


class Tasks:
    """Keeps tasks while they run, as the event loop does not, and logs those that crash."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(_log_crash)
        return task

    async def wait(self, timeout: float | None = None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def stop(self, grace: float = 0) -> None:
        """Cancel those that have not ended within `grace`, and let them clean up."""
        if grace:
            await self.wait(grace)
        for task in self._running:
            task.cancel()
        await self.wait()


@contextmanager
def alongside(work: Coroutine[Any, Any, object]) -> Iterator[None]:
    """Run a task for as long as the `with` block lasts."""
    task = asyncio.create_task(work)
    task.add_done_callback(_log_crash)
    try:
        yield
    finally:
        task.cancel()


def _log_crash(task: asyncio.Task[Any]) -> None:
    try:
        task.result()
    except (asyncio.CancelledError, DatabaseUnavailable):
        pass  # The scheduler tells of an outage, once for all.
    except Exception:
        log.bug("task_crashed")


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
    """Keeps heavy work, such as parsing a large document, from stalling the event loop."""
    if not is_heavy:
        return work()
    turn = TURN.get() or Turn(asyncio.Lock())
    async with turn.lock:
        return await asyncio.get_running_loop().run_in_executor(_THREAD, turn.timed, work)
