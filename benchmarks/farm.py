"""Many sites in one process of their own, each on a loopback address of its own."""

import asyncio
import gzip
import ipaddress
import multiprocessing
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from random import Random

import trustme
from aiohttp import web

ENTRIES = 30
_SYLLABLES = (
    "ba ca ci co da de fi ga la le li ma me mo na ne no pa pe po ra re ri sa se ta te to va zi"
)
_FIRST_ADDRESS = ipaddress.IPv4Address("127.1.0.1")
_STARTED = time.time()
_random = Random(0)
WORDS = ["".join(_random.choices(_SYLLABLES.split(), k=2 + n % 3)) for n in range(20_000)]
# Word frequencies fall off as in a real language.
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


class Farm:
    """The benchmark changes what the sites serve, and reads their counts, in shared memory."""

    def __init__(self, sites: int) -> None:
        self.sites = sites
        self.port = 0
        self.scheme = "http"
        self.new_entries = multiprocessing.RawValue("i")
        self.etag_version = multiprocessing.RawValue("i")
        self.answered_200 = multiprocessing.RawValue("i")
        self.answered_304 = multiprocessing.RawValue("i")

    def url(self, feed: int) -> str:
        return f"{self.scheme}://{address(feed % self.sites)}:{self.port}/feed/{feed}"

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/robots.txt":
            return web.Response(text="User-agent: *\nDisallow: /wp-admin/\nAllow: /wp-admin/ajax\n")
        if not request.path.startswith("/feed/"):
            return web.Response(status=404)
        return await self.answer_feed(request, int(request.path.rpartition("/")[2]))

    async def answer_feed(self, request: web.BaseRequest, feed: int) -> web.StreamResponse:
        etag = f'"{self.new_entries.value}-{self.etag_version.value}"'
        if request.headers.get("If-None-Match") == etag:
            self.answered_304.value += 1
            return web.Response(status=304, headers={"ETag": etag})
        self.answered_200.value += 1
        headers = {"ETag": etag, "Content-Encoding": "gzip", "Content-Type": "application/rss+xml"}
        return web.Response(
            body=document(feed % self.sites, self.new_entries.value), headers=headers
        )

    @contextmanager
    def running(self, authority_file: Path | None = None) -> Iterator[None]:
        """With a file to write the authority's certificate to, the sites speak HTTPS."""
        listeners = [socket.create_server((address(0), 0), backlog=1024)]
        self.port = listeners[0].getsockname()[1]
        listeners += [socket.create_server((address(n), self.port)) for n in range(1, self.sites)]
        authority = None
        if authority_file:
            self.scheme, authority = "https", trustme.CA()
            authority.cert_pem.write_to_path(str(authority_file))
        contexts = [_tls(authority, address(n)) if authority else None for n in range(self.sites)]
        process = multiprocessing.get_context("fork").Process(
            target=lambda: asyncio.run(self._serve(listeners, contexts)), daemon=True
        )
        process.start()
        for listener in listeners:
            listener.close()
        try:
            yield
        finally:
            process.kill()
            process.join()

    async def _serve(
        self, listeners: list[socket.socket], contexts: list[ssl.SSLContext | None]
    ) -> None:
        server = web.Server(self.answer, access_log=None, handler_cancellation=True)
        for listener, tls in zip(listeners, contexts, strict=True):
            await asyncio.get_running_loop().create_server(server, sock=listener, ssl=tls)
        await asyncio.Event().wait()


def address(site: int) -> str:
    return str(_FIRST_ADDRESS + site + 2 * (site // 254))


def words(random: Random, number: int) -> str:
    return " ".join(random.choices(WORDS, cum_weights=_WEIGHTS, k=number))


@lru_cache(maxsize=20_000)
def document(feed: int, new_entries: int) -> bytes:
    """The latest 30 entries, gzipped. Every other feed has 3 KB of article text an entry."""
    items = "".join(_entry(feed, n) for n in range(new_entries + ENTRIES, new_entries, -1))
    return gzip.compress(
        '<?xml version="1.0" encoding="UTF-8"?>\n<rss version="2.0" '
        'xmlns:content="http://purl.org/rss/1.0/modules/content/" '
        'xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<channel><title>Giornale {feed}</title><link>https://{address(0)}/{feed}/</link>"
        f"<language>it</language>{items}</channel></rss>".encode(),
        compresslevel=4,
    )


@lru_cache(maxsize=40_000)
def _entry(feed: int, number: int) -> str:
    random = Random(feed * 1000 + number)
    link = f"https://{address(0)}/{feed}/2026/{words(random, 4).replace(' ', '-')}-{number}"
    article = ""
    if feed % 2:
        paragraphs = "".join(
            f'<p>{words(random, 30)} <a href="{link}#{n}">città</a> '
            f"<strong>{words(random, 3)}</strong>, {words(random, 30)}.</p>\n"
            for n in range(6)
        )
        article = f"<content:encoded><![CDATA[{paragraphs}]]></content:encoded>"
    return (
        f"<item><title>{words(random, 9).capitalize()} è così</title><link>{link}</link>"
        f'<guid isPermaLink="false">{feed}-{number}</guid><dc:creator>Redazione</dc:creator>'
        f"<pubDate>{formatdate(_STARTED - (ENTRIES + 5 - number) * 3600, usegmt=True)}</pubDate>"
        f"<description><![CDATA[<p>{words(random, 35)}.</p>]]></description>{article}"
        f'<enclosure url="{link}.jpg" type="image/jpeg" length="1"/></item>\n'
    )


def _tls(authority: trustme.CA, name: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context
