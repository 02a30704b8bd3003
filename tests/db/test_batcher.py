import asyncio

from youfeed.db.batcher import Batcher


async def test_one_bad_item_does_not_sink_its_batch():
    async def invert(numbers):
        return [1 / number for number in numbers]

    results = await asyncio.gather(*map(Batcher(invert), (1, 0, 2)), return_exceptions=True)
    assert results[::2] == [1, 0.5] and isinstance(results[1], ZeroDivisionError)
