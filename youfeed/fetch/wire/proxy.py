"""The operator's outbound proxy.

Every request goes through a tunnel, http too. Given a whole URL a proxy would resolve the name
again, past the address guard, and its own error pages could not be told from the site's.
"""

import asyncio
from collections.abc import Awaitable, Callable

from youfeed.errors import FetchError, OurTrouble, Shortage
from youfeed.fetch.wire import messages
from youfeed.fetch.wire.connection import Connection, describe, raise_if_shortage
from youfeed.fetch.wire.messages import Malformed, ResponseParser
from youfeed.fetch.wire.readiness import Readiness
from youfeed.urls import Url

# How proxies say that they tried the site and could not reach it.
_SITE_IS_UNREACHABLE = (500, 502, 503, 504)


class Proxy:
    def __init__(self, url: Url, resolve: Callable[[str], Awaitable[list[str]]]) -> None:
        self._url = url
        self._resolve = resolve

    async def reach(self, patience: float, readiness: Readiness) -> Connection:
        try:
            addresses = await self._resolve(self._url.host)
        except FetchError:
            raise self._trouble("cannot be resolved") from None
        problem = ""
        for address in addresses:
            try:
                async with asyncio.timeout(patience / len(addresses)):
                    return await Connection.open(address, self._url.port, readiness)
            except OSError as error:
                raise_if_shortage(error, address)
                problem = problem or describe(error)
        raise self._trouble(f"cannot be reached ({problem})")

    async def tunnel(self, connection: Connection, address: str, port: int) -> None:
        """Raises `OSError`, as a direct connection would, if the fault is the site's."""
        target = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        headers = {"Host": target}
        if self._url.userinfo:
            headers["Proxy-Authorization"] = messages.basic_credentials(self._url.userinfo)
        parser = ResponseParser()
        try:
            await connection.send(messages.request("CONNECT", target, headers))
            while parser.feed_head(await connection.receive()) is None:
                pass
        except (OSError, Malformed):
            raise self._trouble("hung up without an answer") from None
        status = parser.message.status
        if status in _SITE_IS_UNREACHABLE:
            raise ConnectionError(f"the proxy answered {status}")
        if status in (401, 407):
            raise self._trouble(f"answered {status}, as it wants another user or password")
        if status >= 300:
            raise self._trouble(f"answered {status} to CONNECT, which it must allow to port {port}")

    def _trouble(self, detail: str) -> OurTrouble:
        return OurTrouble(Shortage.PROXY, f"{self._url.authority} {detail}")
