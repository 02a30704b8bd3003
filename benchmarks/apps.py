"""An RSS app's first sync of 10,000 unread items, over the Google Reader API.

    python benchmarks/apps.py

It takes about a minute. The time is that of the requests alone, sent one after another on
loopback, without the client's own reading of the answers.
"""

import argparse
import asyncio
import json
import math
import time
from collections.abc import Awaitable, Callable
from statistics import median
from typing import Any

import aiohttp
from farm import ENTRIES, Farm
from rig import Rig, open_rig, print_table

USER = "ada"
_READING_LIST, _READ, _STARRED = (
    f"user/-/state/com.google/{state}" for state in ("reading-list", "read", "starred")
)
_THREE_MONTHS = 90 * 86400


class Client:
    """One sync, which begins with signing in."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http
        self._headers: dict[str, str] = {}
        self.requests, self.seconds, self.received = 0, 0.0, 0

    async def sign_in(self, password: str) -> None:
        form = [("Email", USER), ("Passwd", password), ("output", "json")]
        token = (await self._send("/accounts/ClientLogin", {}, form))["Auth"]
        self._headers = {"Authorization": f"GoogleLogin auth={token}"}
        for path in ("tag/list", "subscription/list", "unread-count"):
            await self._send(f"/reader/api/0/{path}", {})

    async def pages(self, path: str, field: str, **query: str | int) -> list[Any]:
        found = []
        while True:
            page = await self._send(f"/reader/api/0/{path}", query)
            found += page[field]
            if "continuation" not in page:
                return found
            query["c"] = page["continuation"]

    async def ids(self, **query: str | int) -> list[str]:
        return [one["id"] for one in await self.pages("stream/items/ids", "itemRefs", **query)]

    async def contents(self, ids: list[str], at_once: int) -> list[Any]:
        found = []
        for start in range(0, len(ids), at_once):
            form = [("i", one) for one in ids[start : start + at_once]]
            found += (await self._send("/reader/api/0/stream/items/contents", {}, form))["items"]
        return found

    async def _send(self, path: str, query: dict[str, str | int], form: object = None) -> Any:
        started = time.monotonic()
        async with self._http.request(
            "POST" if form else "GET", path, params=query, data=form, headers=self._headers
        ) as response:
            body = await response.read()
        self.seconds += time.monotonic() - started
        self.requests += 1
        self.received += len(body)
        assert response.status == 200, body
        return json.loads(body)


async def in_batches(client: Client) -> list[Any]:
    """NetNewsWire's and Read You's lists of ids, and Read You's batches."""
    await client.ids(s=_READING_LIST, n=1000, ot=int(time.time()) - _THREE_MONTHS)
    await client.ids(s=_STARRED, n=1000)
    await client.ids(s=_READ, n=1000)
    return await client.contents(await client.ids(s=_READING_LIST, xt=_READ, n=1000), 100)


async def at_once(client: Client) -> list[Any]:
    await client.ids(s=_STARRED, n=10_000)
    return await client.contents(await client.ids(s=_READING_LIST, xt=_READ, n=10_000), 10_000)


async def as_a_stream(client: Client) -> list[Any]:
    return await client.pages("stream/contents", "items", s=_READING_LIST, xt=_READ, n=250)


SYNCS: dict[str, Callable[[Client], Awaitable[list[Any]]]] = {
    "Ids by 1,000, then contents by 100": in_batches,
    "Ids and contents by 10,000": at_once,
    "The unread stream by 250": as_a_stream,
}


async def measure(rig: Rig, stored: int, repeats: int) -> None:
    password = json.loads(rig.youfeed("password", USER, "--json"))["password"]
    service = rig.start("run", "--api-only")

    def cpu() -> tuple[float, float]:
        return sum(service.cpu_times()[:2]), rig.database_cpu()

    rows: list[tuple[object, ...]] = [
        ("First sync", "Requests", "Received", "Time", "Server CPU", "Database CPU")
    ]
    async with aiohttp.ClientSession(await rig.address()) as http:
        for name, sync in SYNCS.items():
            runs = []
            for _ in range(repeats):
                client, before = Client(http), cpu()
                await client.sign_in(password)
                items = await sync(client)
                used = (after - start for after, start in zip(cpu(), before, strict=True))
                runs.append((client.seconds, *used))
                assert len({item["id"] for item in items}) == len(items) == stored
            medians = (f"{median(figures):.2f} s" for figures in zip(*runs, strict=True))
            rows.append((name, client.requests, f"{client.received / 1e6:.1f} MB", *medians))
    print_table(*rows)


async def main(items: int, repeats: int) -> None:
    farm = Farm(math.ceil(items / ENTRIES))
    async with open_rig() as rig:
        with farm.running():
            (rig.folder / "feeds").write_text("\n".join(map(farm.url, range(farm.sites))))
            rig.youfeed("import", str(rig.folder / "feeds"), "--user", USER)
            rig.youfeed("poll")
        await rig.db.execute("VACUUM ANALYZE")
        stored = await rig.db.value("SELECT count(*) FROM entries")
        print(f"{stored:,} unread items of {farm.sites:,} feeds; the median of {repeats}\n")
        await measure(rig, stored, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000, help="rounded up to whole feeds")
    parser.add_argument("--repeats", type=int, default=3, help="of each sync")
    options = parser.parse_args()
    asyncio.run(main(options.items, options.repeats))
