"""Where a request comes from, and what wrong guesses at a secret cost that address.

The right secret always works, or a stranger at the same address could keep its owner out. So
every guess is checked. A secret that we made is too long to be guessed, and the limits here only
keep guessing cheap for us. Guesses at a chosen password also stand in line.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, AsyncExitStack
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from weakref import WeakValueDictionary

from aiohttp import web

from youfeed.db.database import Allowance, within
from youfeed.settings import Network
from youfeed.web.problems import Refusal

MOST_ADDRESSES = 10_000
# Seconds: after an address's last wrong guess, and before each refusal is sent.
_REMEMBERED = 60
_DELAY = 0.5


class Client(NamedTuple):
    # For IPv6 its /64, all of which one subscriber has.
    address: str
    is_https: bool

    @classmethod
    def of(cls, request: web.Request, proxies: Sequence[Network]) -> "Client":
        def is_trusted(hop: IPv4Address | IPv6Address) -> bool:
            return any(hop in network for network in proxies)

        if not (client := _address(request.remote or "")):
            return cls("", False)
        scheme = request.headers.get("X-Forwarded-Proto", "") if is_trusted(client) else ""
        # Each proxy appends the address that it was called from. All before is the client's word.
        hops = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
        while hops and is_trusted(client) and (before := _address(hops.pop())):
            client = before
        address = client if client.version == 4 else ip_network((client, 64), strict=False)
        return cls(str(address), scheme.partition(",")[0].strip().lower() == "https")


def is_from_proxy(request: web.Request, proxies: Sequence[Network]) -> bool:
    peer = _address(request.remote or "")
    return peer is not None and any(peer in network for network in proxies)


class Guesses:
    """Wrong guesses at one kind of secret, by address. Each process counts for itself."""

    def __init__(self, free: int) -> None:
        self._free = free
        # Hashes of the free ones, and when the last was. The longest silent address comes first.
        self._wrong: dict[str, tuple[set[int], float]] = {}

    def has_free(self, client: Client) -> bool:
        used, at = self._wrong.get(client.address, (set(), 0))
        return len(used) < self._free or time.monotonic() - at > _REMEMBERED

    async def count(self, client: Client, guess: str | None = None) -> None:
        """Beyond the free ones, a wrong guess waits and is then refused with 429.

        The same `guess` again is no new one, but a program that holds a revoked key.
        """
        now = time.monotonic()
        free, at = self._wrong.pop(client.address, (set(), now))
        if now - at > _REMEMBERED:
            free.clear()
        self._wrong[client.address] = free, now
        if len(self._wrong) > MOST_ADDRESSES:
            del self._wrong[next(iter(self._wrong))]
        mark = len(free) if guess is None else hash(guess)
        if len(free) < self._free:
            free.add(mark)
        elif mark not in free:
            await asyncio.sleep(_DELAY)
            detail = "That is wrong, as many attempts from this address were: check it."
            raise Refusal(429, "too_many_attempts", detail, _REMEMBERED)


class Doorway:
    """Secrets are looked up one at a time for each address, which so cannot fill the pool."""

    def __init__(self) -> None:
        self.passwords = Guesses(free=5)
        self.tokens = Guesses(free=20)
        # Every use of the webmasters' pages counts, as none of them needs a secret.
        self.webmasters = Guesses(free=60)
        self._lines: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._turns: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()

    async def wait_to_guess(self, client: Client, user: str, turn: AsyncExitStack) -> None:
        """An address tries one password of a user at a time, until `turn` closes.

        Those that have used up their free guesses also take turns with each other, so that many
        guess no faster than one. The user, at another address, waits for none of them.
        """
        own = self._turns.setdefault((user, client.address), asyncio.Lock())
        await turn.enter_async_context(own)
        if not self.passwords.has_free(client):
            await turn.enter_async_context(self._turns.setdefault((user,), asyncio.Lock()))

    def line_of(self, client: Client) -> AbstractContextManager[None]:
        return within(Allowance(self._lines.setdefault(client.address, asyncio.Semaphore(1))))


def _address(text: str) -> IPv4Address | IPv6Address | None:
    text = text.strip()
    if text.startswith("[") or text.count(":") == 1:  # Some proxies add the port.
        text = text.rpartition("]" if "]" in text else ":")[0].lstrip("[")
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
