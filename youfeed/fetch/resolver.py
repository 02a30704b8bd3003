"""The address guard: names to addresses that we may connect to, as users supply our URLs."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from youfeed.errors import BadUrl, Cause, FetchError, OurTrouble, Shortage
from youfeed.fetch.troubles import descriptor_limit, raise_if_shortage
from youfeed.settings import Network, Settings
from youfeed.urls import Url, is_address

# IANA's special-purpose registries. Listed here because `is_global` differs between Python's
# patch releases.
_SPECIAL = [
    ip_network(network)
    for network in (
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
        "192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
        "224.0.0.0/3 2001::/23 2001:db8::/32 3fff::/20"
    ).split()
]
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# The endings that are reserved for a machine or its network, or that routers hand out.
_LOCAL_NAMES = tuple(
    f".{name}"
    for name in (
        "localhost localdomain local internal intranet private arpa lan home corp domain router "
        "station fritz.box"
    ).split()
)
_REMEMBERED_FOR = 60
_REMEMBERED_NAMES = 2000
# The largest sites name 8 or so.
_TRIED_PER_FAMILY = 16
# A look-up that hangs cannot be cancelled, so a few dead domains must not use up the threads.
_THREADS = 100
_TAKEN_AS_DOWN_FOR = 2
_WAIT_FOR_OTHERS = 0.5


def may_fetch(address: str, allowed: Iterable[Network] = ()) -> bool:
    literal, is_public = _judge(address)
    return is_public or any(literal in network for network in allowed)


# Migration 0018 imports this and is never edited, so keep its name and its module.
def may_embed(url: str, allowed: tuple[Network, ...] = ()) -> bool:
    """Whether a browser or an app may load this unasked, from inside its reader's network."""
    return _may_embed_from("/".join(url.split("/", 3)[:3]), allowed)


class Resolver:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Each look-up takes a descriptor or two.
        self._threads = ThreadPoolExecutor(min(_THREADS, descriptor_limit() // 8), "dns")
        self._recent: dict[str, tuple[float, list[str]]] = {}
        # The last names that resolved, to ask for again when another does not.
        self._good: deque[str] = deque(maxlen=2)
        self._checking = asyncio.Lock()
        self._down_until = 0.0

    async def addresses(self, host: str) -> list[str]:
        settings = self._settings
        found = await self.unguarded(host)
        permitted = [address for address in found if may_fetch(address, settings.allow_networks)]
        if not permitted:
            subject = host if found[0] == host else f"{host} is at {found[0]}, which"
            raise FetchError(
                Cause.ADDRESS,
                f"{subject} is not a public address: "
                "list it in YOUFEED_ALLOW_NETWORKS to fetch it.",
            )
        # IPv4 first: a machine with a broken route for IPv6 is far commoner than the reverse.
        usable = [address for address in permitted if ":" not in address][:_TRIED_PER_FAMILY]
        if not settings.ipv4_only:
            usable += [address for address in permitted if ":" in address][:_TRIED_PER_FAMILY]
        if not usable:
            raise FetchError(Cause.DNS, f"{host} has no IPv4 address, and YOUFEED_IPV4_ONLY is on.")
        return usable

    async def unguarded(self, host: str) -> list[str]:
        """For a name of the operator's own, such as the proxy's."""
        overrides = self._settings.resolve
        fixed = host if is_address(host) else overrides.get(host, overrides.get("*"))
        return [fixed] if fixed else await self._look_up(host)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _look_up(self, host: str) -> list[str]:
        expires, found = self._recent.get(host, (0, []))
        if expires > time.monotonic():
            return found
        try:
            found = await self._ask(host)
        except (OSError, UnicodeError) as error:
            detail = getattr(error, "strerror", None) or "no answer"
            # RFC 6761: no resolver has an answer for those.
            could_exist = _is_no_answer(error) and not host.endswith(".invalid")
            if could_exist and not await self._answers_for_others(host):
                detail = f"{host} cannot be resolved, {detail[0].lower()}{detail[1:]}"
                raise OurTrouble(Shortage.RESOLVER, detail) from None
            raise FetchError(
                Cause.DNS, f"The name {host} cannot be resolved ({detail}): check its spelling."
            ) from None
        if len(self._recent) >= _REMEMBERED_NAMES:
            self._recent.clear()
        self._recent[host] = (time.monotonic() + _REMEMBERED_FOR, found)
        if host not in self._good:
            self._good.appendleft(host)
        return found

    async def _answers_for_others(self, host: str) -> bool:
        """One domain's dead name servers and our own dead resolver give the same error."""
        if not self._good:  # A process that has just started has its first look-ups under way.
            await asyncio.sleep(_WAIT_FOR_OTHERS)
        if not (other := next((name for name in self._good if name != host), None)):
            return False
        async with self._checking:
            # That it was up a moment ago says nothing, as it may have gone down since.
            if time.monotonic() < self._down_until:
                return False
            try:
                await self._ask(other)
            except OSError as error:
                if _is_no_answer(error):
                    self._down_until = time.monotonic() + _TAKEN_AS_DOWN_FOR
                    return False
            return True

    async def _ask(self, host: str) -> list[str]:
        try:
            async with asyncio.timeout(self._settings.timeout):
                answers = await asyncio.get_running_loop().run_in_executor(
                    self._threads, socket.getaddrinfo, host, None, 0, socket.SOCK_STREAM
                )
        except (MemoryError, RuntimeError):
            raise OurTrouble(Shortage.MEMORY, "no thread can be started") from None
        except OSError as error:
            raise_if_shortage(error)
            raise
        # A mapped address is the same server, and must share its turns.
        spelled = (str(answer[4][0]) for answer in answers)
        return list(dict.fromkeys(a.removeprefix("::ffff:") if "." in a else a for a in spelled))


@lru_cache(maxsize=1024)
def _may_embed_from(origin: str, allowed: tuple[Network, ...]) -> bool:
    try:
        host = Url.parse(origin).host
    except BadUrl:
        return False
    if is_address(host):
        return may_fetch(host, allowed)
    return "." in host and not f".{host}".endswith(_LOCAL_NAMES)


@lru_cache(maxsize=1024)
def _judge(address: str) -> tuple[IPv4Address | IPv6Address, bool]:
    literal = ip_address(address)
    if isinstance(literal, IPv6Address):
        literal = literal.ipv4_mapped or literal
    reached = literal
    if isinstance(literal, IPv6Address):
        translated = IPv4Address(int(literal) & 0xFFFFFFFF) if literal in _NAT64 else None
        reached = translated or literal.sixtofour or literal
    is_unicast = reached.version == 4 or reached in _GLOBAL_UNICAST
    return literal, is_unicast and not any(reached in network for network in _SPECIAL)


def _is_no_answer(error: Exception) -> bool:
    """As against the answer that there is no such name."""
    if isinstance(error, socket.gaierror):
        return error.errno in (socket.EAI_AGAIN, socket.EAI_FAIL, socket.EAI_MEMORY)
    return isinstance(error, OSError)
