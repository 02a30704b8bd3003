"""Wakes the connections that are ready in groups, and not each at its own moment.

Fifty handshakes in a row take about half the CPU of fifty with sleep or other work between them.
The requests of a group also share the statements that take their turns and write their outcomes.
"""

import asyncio
import selectors

# How long the first ready connection waits for company: so much for each other one, up to a limit.
# A request is not delayed by it, and still leaves the moment its turn is granted.
_WAIT_FOR_EACH = 0.001
_LONGEST_WAIT = 0.03


class Readiness:
    """A selector of its own, which the event loop watches as a single descriptor."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._selector = selectors.DefaultSelector()
        self._waking: asyncio.Handle = self._loop.call_soon(self._watch)

    async def wait(self, descriptor: int, *, to_write: bool) -> None:
        ready = self._loop.create_future()
        events = selectors.EVENT_WRITE if to_write else selectors.EVENT_READ
        self._selector.register(descriptor, events, ready)
        try:
            await ready
        finally:
            if self._selector.get_map():  # Not if it has been closed meanwhile.
                self._selector.unregister(descriptor)

    def close(self) -> None:
        self._waking.cancel()
        if self._selector.get_map() is not None:
            self._loop.remove_reader(self._selector)
            self._selector.close()

    def _watch(self) -> None:
        self._loop.add_reader(self._selector, self._gather)

    def _gather(self) -> None:
        self._loop.remove_reader(self._selector)
        others = len(self._selector.get_map()) - 1
        self._waking = self._loop.call_later(
            min(others * _WAIT_FOR_EACH, _LONGEST_WAIT), self._wake
        )

    def _wake(self) -> None:
        for key, _ in self._selector.select(0):
            if not key.data.done():
                key.data.set_result(None)
        # After the woken have run, or they would still count as ready.
        self._waking = self._loop.call_soon(self._watch)
