"""The soak's hostile reader, who sits at every limit at once, and a calm one beside them.

It runs on a service of its own, with the default settings.
"""

import asyncio
import statistics
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate
from functools import cache
from itertools import count
from random import Random
from typing import Any

import aiohttp
from aiohttp import web
from rig import open_rig

from youfeed.reading.types import MAX_MUTES, MAX_SAVED, MAX_SUBSCRIPTIONS

TOKEN = "the-token-of-the-soak"
CALM, HOSTILE = "/v1/users/calm", "/v1/users/hostile"
CALM_FEEDS, FLOODS, FLOOD_ITEMS = 20, 10, 19_000
CLIENTS_A_ROUTE = 4
# The service claims due feeds every 2 s, and a host gets 2 requests a second.
LATEST_POLL = 10
WORDS = [f"{a}{b}{c}" for a in "bcdfglmnprstv" for b in ("ar", "el", "ot") for c in ("one", "ita")]

Check = tuple[str, float, float]


def document(path: str, items: int) -> bytes:
    random, now = Random(path), time.time()
    listed = (
        f"<item><title>governo {' '.join(random.sample(WORDS, 7))}</title>"
        f"<link>http://giornale.test{path}/{n}</link><pubDate>{formatdate(now - n)}</pubDate>"
        f"<description>{' '.join(random.sample(WORDS, 12))}</description></item>"
        for n in range(items)
    )
    return f"<rss><channel><title>{path}</title>{''.join(listed)}</channel></rss>".encode()


@cache
def flood() -> bytes:
    return document("/flood", FLOOD_ITEMS)


@asynccontextmanager
async def sites(asked: dict[str, float]) -> AsyncIterator[int]:
    """Every host, and the webhook. Yields the port, and notes when each address is first asked."""

    async def answer(request: web.BaseRequest) -> web.Response:
        asked.setdefault(request.path_qs, time.time())
        if request.method == "POST" or request.path == "/robots.txt":
            return web.Response(status=204)
        body = flood() if request.path == "/flood" else document(request.path_qs, 30)
        return web.Response(body=body, content_type="application/rss+xml")

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def client_of(address: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(address, headers={"Authorization": f"Bearer {TOKEN}"})


async def read_calmly(
    client: aiohttp.ClientSession, port: int, asked: dict[str, float], seconds: float
) -> tuple[float, float, int]:
    """Returns a page's p95 in ms, the longest wait for a poll, and the requests that failed.

    Every few seconds this reader follows one more feed of the site that the other crowds.
    """
    times, failed, due, until = [], 0, {}, time.time() + seconds
    for turn in count():
        started = time.perf_counter()
        async with client.get(f"{CALM}/entries") as response:
            await response.read()
        times.append(1000 * (time.perf_counter() - started))
        failed += not response.ok
        if turn % 50 == 0 and time.time() < until - LATEST_POLL:
            due[path := f"/calm/{time.time()}"] = time.time()
            async with client.post(
                f"{CALM}/opml", data=f"http://giornale.test:{port}{path}"
            ) as new:
                failed += not new.ok
        if time.time() > until:
            break
        await asyncio.sleep(0.1)
    latest = max((asked.get(path, time.time()) - at for path, at in due.items()), default=0)
    return statistics.quantiles(times, n=20)[-1], latest, failed


async def run(seconds: float) -> list[Check]:
    flood()
    asked: dict[str, float] = {}
    async with open_rig() as rig, sites(asked) as port:
        rig.environment["YOUFEED_API_TOKEN"] = TOKEN
        rig.start("run")
        async with client_of(address := await rig.address()) as client:
            hook = {"url": f"http://127.0.0.1:{port}/hook", "events": ["alert"]}
            (await client.post("/v1/webhooks", json=hook)).raise_for_status()
            followed = "\n".join(f"http://s{n}.test:{port}/{n}" for n in range(CALM_FEEDS))
            (await client.post(f"{CALM}/opml", data=followed)).raise_for_status()
            await asyncio.sleep(15)
            calm, _, _ = await read_calmly(client, port, asked, seconds / 2)
            # In another process, or its work would count towards the calm reader's times.
            hostile = await asyncio.create_subprocess_exec(
                sys.executable, __file__, address, str(port), str(seconds)
            )
            crowded, latest, failed = await read_calmly(client, port, asked, seconds)
            await hostile.wait()
    print(f"The calm reader's page at p95: {calm:.1f} ms alone, {crowded:.1f} ms with the other.")
    return [
        ("A page beside the hostile reader, over a calm one", round(crowded / calm, 1), 2),
        ("Seconds that the calm reader's poll came late", round(latest, 1), LATEST_POLL),
        ("The calm reader's requests that failed", failed, 0),
        ("Limits that the hostile reader did not reach", hostile.returncode or 0, 0),
    ]


def phrases(random: Random, number: int) -> str:
    """They share a word that every entry has."""
    return " OR ".join(f'"governo {" ".join(random.sample(WORDS, 2))}"' for _ in range(number))


def opml(urls: Sequence[str]) -> str:
    outlines = (
        f'<outline text="{n % 1000}"><outline text="{"x" * 400}" xmlUrl="{url}"/></outline>'
        for n, url in enumerate(urls)
    )
    return f"<opml><body>{''.join(outlines)}</body></opml>"


async def be_hostile(address: str, port: int, seconds: float) -> int:
    """Returns how many of its limits it failed to reach."""
    random, answers, until = Random(1), Counter[int | str](), time.time() + seconds
    floods = [f"http://flood{n}.test:{port}/flood" for n in range(FLOODS)]
    crowd = [f"http://giornale.test:{port}/f?n={n}" for n in range(MAX_SUBSCRIPTIONS - FLOODS)]
    everything, saved = opml(floods + crowd), set[int]()

    async def send(method: str, path: str, patience: float = 60, **body: Any) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience), client.request(method, path, **body) as answer:
                await answer.read()
                answers[answer.status] += 1
                return answer.ok
        answers["given up"] += 1
        return False

    async def repeat(method: str, path: str, patience: float = 60, **body: Any) -> None:
        while time.time() < until:
            await send(method, path, patience, **body)
            await asyncio.sleep(0.05)

    async def save_all() -> None:
        cursor = ""
        while len(saved) < MAX_SAVED and time.time() < until:
            async with client.get(f"{HOSTILE}/entries?limit=1000&cursor={cursor}") as answer:
                if not answer.ok:
                    continue
                page = await answer.json()
            ids = list({entry["id"] for entry in page["entries"]} - saved)[: MAX_SAVED - len(saved)]
            if await send("POST", f"{HOSTILE}/marks", json={"entries": ids, "saved": True}):
                saved.update(ids)
                cursor = page["next_cursor"] or ""

    async with client_of(address) as client:
        mutes = {"queries": [phrases(random, 15) for _ in range(MAX_MUTES)]}
        reached = [await send("PUT", f"{HOSTILE}/mutes", json=mutes)]
        for _ in range(100):
            reached.append(await send("POST", f"{HOSTILE}/alerts", json={"q": phrases(random, 16)}))
        reached.append(await send("POST", f"{HOSTILE}/opml", data=opml(floods)))
        await asyncio.sleep(2)
        reached.append(await send("POST", f"{HOSTILE}/opml", data=everything))
        reads = ("entries?limit=1000", f"entries?q={phrases(random, 16)}", "counts", "stories")
        wrong = {"Email": "calm", "Passwd": "wrong"}
        await asyncio.gather(
            *(repeat("GET", f"{HOSTILE}/{path}") for path in reads * CLIENTS_A_ROUTE),
            *(repeat("GET", f"{HOSTILE}/{path}", patience=0.2) for path in reads),
            repeat("POST", f"{HOSTILE}/opml", data=everything),
            repeat("POST", "/accounts/ClientLogin", data=wrong),
            save_all(),
        )
    print(f"The hostile reader saved {len(saved):,} entries, and was answered {dict(answers)}.")
    return reached.count(False)


if __name__ == "__main__":
    sys.exit(asyncio.run(be_hostile(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))))
