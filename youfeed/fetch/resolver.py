"""Names to addresses that we may connect to. The connection is made to the very address judged."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from youfeed.errors import Cause, FetchError
from youfeed.fetch.rules.addresses import may_fetch
from youfeed.settings import Settings
from youfeed.urls import is_address

_REMEMBERED_FOR = 60
_REMEMBERED_NAMES = 2000
_TRIED_PER_FAMILY = 2
# A look-up that hangs cannot be cancelled, so a few dead domains must not use up the threads.
_THREADS = 100


class Resolver:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(_THREADS, "dns")
        self._recent: dict[str, tuple[float, list[str]]] = {}

    async def addresses(self, host: str) -> list[str]:
        settings = self._settings
        fixed = host if is_address(host) else settings.resolve.get(host, settings.resolve.get("*"))
        found = [fixed] if fixed else await self._look_up(host)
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

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _look_up(self, host: str) -> list[str]:
        expires, found = self._recent.get(host, (0, []))
        if expires > time.monotonic():
            return found
        try:
            async with asyncio.timeout(self._settings.timeout):
                answers = await asyncio.get_running_loop().run_in_executor(
                    self._threads, socket.getaddrinfo, host, None, 0, socket.SOCK_STREAM
                )
        except (OSError, UnicodeError) as error:
            detail = getattr(error, "strerror", None) or "no answer"
            raise FetchError(
                Cause.DNS, f"The name {host} cannot be resolved ({detail}): check its spelling."
            ) from None
        # A mapped address is the same server, and must share its turns.
        spelled = (str(answer[4][0]) for answer in answers)
        found = list(dict.fromkeys(a.removeprefix("::ffff:") if "." in a else a for a in spelled))
        if len(self._recent) >= _REMEMBERED_NAMES:
            self._recent.clear()
        self._recent[host] = (time.monotonic() + _REMEMBERED_FOR, found)
        return found
