"""The pools, on a database that freezes or turns into a standby."""

import asyncio

import pytest

from tests.support.servers import Postgres, frozen
from youfeed.db import trouble
from youfeed.db.database import open_database
from youfeed.db.trouble import Trouble
from youfeed.errors import DatabaseUnavailable
from youfeed.settings import Settings

pytestmark = pytest.mark.slow


async def test_a_statement_may_take_longer_than_a_frozen_server_is_given(
    hosted, tenant, monkeypatch
):
    monkeypatch.setattr(trouble, "_TICK", 0.1)
    async with open_database(Settings(database_url=hosted.url(tenant)), migrate=False) as db:
        busy = (db.value("SELECT 1 FROM pg_sleep(2.5)") for _ in range(4))  # The whole pool.
        assert await asyncio.gather(*busy, db.value("SELECT 1")) == [1] * 5


async def test_every_kind_of_call_gives_up_on_a_frozen_server_and_none_leaks(hosted, tenant):
    async def impatient():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.2):
                await db.value("SELECT 1")
        await db.value("SELECT 1")

    async with open_database(Settings(database_url=hosted.url(tenant)), migrate=False) as db:
        await asyncio.gather(*(db.value("SELECT pg_sleep(0.1)") for _ in range(3)))
        with frozen(hosted.process.pid):
            outcomes = await asyncio.gather(
                impatient(),
                db.transaction(lambda connection: connection.execute("SELECT 1")),
                *(pool.value("SELECT 1") for pool in (db, db.by_key) * 5),
                return_exceptions=True,
            )
            assert {str(outcome) for outcome in outcomes} == {Trouble.UNREACHABLE.sentence}
        while await db.trouble():
            pass
        pids = (db.value("SELECT pg_backend_pid() FROM pg_sleep(0.5)") for _ in range(4))
        assert len(set(await asyncio.gather(*pids))) == 4


async def test_writes_find_the_new_primary_after_a_failover(authority):
    with Postgres(authority) as old:
        tenant = old.new_database()
        old.sql("CREATE TABLE t ()", database=tenant, role=tenant)
        with Postgres(authority, standby_of=old) as new:
            url = new.url(tenant).replace(f":{new.port}", f":{new.port},127.0.0.1:{old.port}")
            async with open_database(Settings(database_url=url), migrate=False) as db:
                await db.execute("INSERT INTO t DEFAULT VALUES")

                old.stop()
                (old.folder / "data" / "standby.signal").touch()
                old.start()
                while await db.trouble() is not Trouble.READ_ONLY:
                    pass
                with pytest.raises(DatabaseUnavailable, match="read-only"):
                    await db.by_key.execute("INSERT INTO t DEFAULT VALUES")

                assert await db.by_key.value("SELECT inet_server_port()") == old.port
                new.sql("SELECT pg_promote()")
                with pytest.raises(DatabaseUnavailable, match="read-only"):
                    await db.by_key.execute("INSERT INTO t DEFAULT VALUES")
                await db.by_key.execute("INSERT INTO t DEFAULT VALUES")
                assert await db.trouble() is None
