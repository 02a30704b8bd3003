import asyncio

from tests.support.sites import conditional, rss


async def test_excess_searches_get_503_while_polls_and_other_reads_go_on(app, site):
    site["/feed.xml"] = conditional(rss("notizia"))
    await app.add(site.url())

    async def search():
        async with app.http.get("/v1/users/admin/entries?q=notizia&limit=1000") as response:
            return response.status, await response.json(), response.headers.get("Retry-After")

    async def crowd_with_slow_searches(connection):
        await connection.execute("LOCK TABLE entries")
        searches = [asyncio.create_task(search()) for _ in range(60)]
        ending = asyncio.as_completed(searches)
        for _ in range(58):
            status, problem, header = await next(ending)
            assert (status, problem["code"]) == (503, "overloaded")
            assert problem["retry_after"] == int(header) > 0
        results = []
        await app.services.worker(results.append).poll_round(None, early=True)
        assert [result.outcome for result in results] == ["not_modified"]
        assert (await app.http.get("/v1/users/admin/subscriptions")).status == 200
        return ending

    for slow in await app.db.transaction(crowd_with_slow_searches):
        assert len((await slow)[1]["entries"]) == 1
    assert "youfeed_shed_requests_total 58.0" in await (await app.http.get("/metrics")).text()
