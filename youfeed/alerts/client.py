"""Signs and posts messages. They go to the operator's own app, and so do not pass the gate."""

import os
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import aiohttp
from aiohttp.abc import ResolveResult
from standardwebhooks import Webhook as Signer
from yarl import URL

from youfeed import __version__
from youfeed.alerts.types import DeliveryFailed, Message, Receiver
from youfeed.display import duration
from youfeed.fetch.tls import explain, verifying_context

# Below the 5 seconds after which common servers close an idle connection under our next request.
_KEEP_ALIVE = 3
_MOST_READ = 64 * 1024


class Client:
    def __init__(
        self, timeout: float, resolve: Mapping[str, str], tls: ssl.SSLContext | None
    ) -> None:
        self._timeout = timeout
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                resolver=_Resolver(resolve),
                ssl=tls or verifying_context(),
                keepalive_timeout=_KEEP_ALIVE,
            ),
            timeout=aiohttp.ClientTimeout(total=timeout),
            headers={"User-Agent": f"youfeed/{__version__}", "Content-Type": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    async def post(self, receiver: Receiver, message: Message) -> None:
        """Raises `DeliveryFailed` for anything but a 2xx."""
        try:
            async with self._session.post(
                URL(str(receiver.url), encoded=True),
                data=message.body.encode(),
                headers=_headers(receiver, message),
                allow_redirects=False,
            ) as response:
                # Only so that the connection can be used again: the status has said it all.
                with suppress(aiohttp.ClientError, OSError):
                    await response.content.read(_MOST_READ)
        except (aiohttp.ClientError, OSError) as error:
            raise DeliveryFailed(self._explain(error)) from None
        if 300 <= response.status < 400:
            raise DeliveryFailed(f"It answered {response.status}, and redirects are not followed.")
        if not 200 <= response.status < 300:
            raise DeliveryFailed(f"It answered {response.status}.")

    async def close(self) -> None:
        await self._session.close()

    def _explain(self, error: Exception) -> str:
        match error:
            case TimeoutError():
                return f"It did not answer within {duration(self._timeout)}."
            case aiohttp.ClientConnectorDNSError():
                return "Its name cannot be resolved."
            case aiohttp.ClientSSLError(__cause__=ssl.SSLError() as cause):
                return f"The TLS handshake failed {explain(cause)}."
            case aiohttp.ClientConnectorError(errno=int(number)):
                return f"It cannot be reached: {os.strerror(number).lower()}."
            case aiohttp.ClientConnectorError():
                return "It cannot be reached."
            case aiohttp.ClientResponseError():
                return "Its answer was not HTTP."
        return "The connection broke before it answered."


def _headers(receiver: Receiver, message: Message) -> dict[str, str]:
    message_id, now = f"msg_{message.key.hex}", datetime.now(UTC)
    headers = {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Signer(receiver.secret).sign(message_id, now, message.body),
    }
    if receiver.url.userinfo:
        headers["Authorization"] = receiver.url.basic_credentials
    return headers


class _Resolver(aiohttp.ThreadedResolver):
    """Obeys YOUFEED_RESOLVE, so that a staging copy cannot reach the real app by its name."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        super().__init__()
        self._overrides = overrides

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        name = self._overrides.get(host, self._overrides.get("*", host))
        return await super().resolve(name, port, family)
