"""Gathers the calls of many polls into one statement."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

from youfeed.errors import DatabaseUnavailable

In = TypeVar("In")
Out = TypeVar("Out")


class Batcher(Generic[In, Out]):
    """Calls that arrive while a statement runs go into the next, so load makes batches larger."""

    def __init__(
        self,
        run: Callable[[list[In]], Awaitable[Sequence[Out]]],
        *,
        most: int = 200,
        linger: float = 0,
    ) -> None:
        self._run = run
        self._most = most
        self._linger = linger
        self._waiting: list[tuple[In, asyncio.Future[Out]]] = []
        self._runner: asyncio.Task[None] | None = None

    def __call__(self, item: In) -> asyncio.Future[Out]:
        future: asyncio.Future[Out] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._runner is None or self._runner.done():
            # It works for all callers, so it must not inherit the first one's allowance.
            self._runner = asyncio.create_task(self._run_all(), context=Context())
        return future

    async def drain(self) -> None:
        if self._runner:
            await self._runner

    async def _run_all(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._linger if len(self._waiting) < self._most else 0)
            batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
            if batch := [(item, future) for item, future in batch if not future.done()]:
                await self._run_one_batch(batch)

    async def _run_one_batch(self, batch: list[tuple[In, asyncio.Future[Out]]]) -> None:
        try:
            results = await self._run([item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, DatabaseUnavailable):
                for call in batch:  # One bad item must not sink the others.
                    await self._run_one_batch([call])
                return
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
            return
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                future.set_result(result)
