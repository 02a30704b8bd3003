"""Background tasks are kept, awaited and cancelled, and their crashes are logged."""

import asyncio

from youfeed.errors import DatabaseUnavailable
from youfeed.threads import Tasks, alongside


async def fail(error):
    raise error


async def test_a_crash_is_logged_and_an_outage_is_not(caplog):
    tasks = Tasks()
    tasks.start(fail(ValueError("a bug")))
    tasks.start(fail(DatabaseUnavailable("away")))
    await tasks.wait()
    assert [(r.message, str(r.exc_info[1])) for r in caplog.records] == [("task_crashed", "a bug")]
    assert not tasks


async def test_stopping_cancels_only_what_outlasts_the_grace():
    tasks = Tasks()
    quick, endless = tasks.start(asyncio.sleep(0, "done")), tasks.start(asyncio.Event().wait())
    await tasks.stop(grace=0.05)
    assert (quick.result(), endless.cancelled(), len(tasks)) == ("done", True, 0)


async def test_a_task_alongside_a_block_ends_with_it():
    never = asyncio.get_running_loop().create_future()
    with alongside(asyncio.wait_for(never, None)):
        await asyncio.sleep(0)
    await asyncio.sleep(0)
    assert never.cancelled()
