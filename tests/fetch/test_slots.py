import time
from itertools import pairwise

from youfeed.fetch.slots import Slot


async def steps_between_comebacks(open_requests):
    slot = Slot("hanging.test", concurrency=2)
    slot.spacing, slot.last_duration = 1, 30
    for _ in range(open_requests):
        await slot.open.acquire()
    start = time.monotonic() + 5
    times = [slot.book(start) for _ in range(31)]
    return [round(later - earlier) for earlier, later in pairwise(times)]


async def test_polls_come_back_to_a_hanging_host_at_its_pace_for_five_minutes_at_most():
    assert await steps_between_comebacks(open_requests=2) == [15] * 20 + [1] * 10


async def test_polls_come_back_to_a_host_with_room_at_its_rate():
    assert await steps_between_comebacks(open_requests=1) == [1] * 30


def test_one_readers_long_line_puts_off_neither_another_reader_nor_any_other_feed():
    slot, start = Slot("a.test", 2), time.monotonic()
    slot.spacing = 0.5
    crowd = [slot.book(start, giving_way="ada") for _ in range(200)]
    assert crowd[-1] > start + 99
    assert slot.book(start) == start
    assert slot.book(start, giving_way="bea") == start + 0.5
