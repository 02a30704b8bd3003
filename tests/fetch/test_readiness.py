import asyncio
import socket

import pytest

from youfeed.fetch.wire.readiness import Readiness


@pytest.fixture
async def readiness():
    made = Readiness()
    yield made
    made.close()


@pytest.fixture
def pairs():
    made = [socket.socketpair() for _ in range(3)]
    yield made
    for pair in made:
        for end in pair:
            end.close()


async def test_those_that_are_ready_wake_and_the_others_wait(readiness, pairs):
    first, second, silent = waits = [
        asyncio.create_task(readiness.wait(ours.fileno(), to_write=False)) for ours, _ in pairs
    ]
    for _, theirs in pairs[:2]:
        theirs.send(b"x")
    await asyncio.gather(first, second)
    assert not silent.done()
    pairs[2][1].close()
    await asyncio.gather(*waits)


async def test_a_wait_that_was_given_up_leaves_nothing_behind(readiness, pairs):
    ours, theirs = pairs[0]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(readiness.wait(ours.fileno(), to_write=False), 0.01)
    theirs.send(b"x")
    await readiness.wait(ours.fileno(), to_write=False)
    assert ours.recv(1) == b"x"
