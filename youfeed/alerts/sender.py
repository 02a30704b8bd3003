"""Delivers each webhook's messages, one at a time, and each user's in order.

A webhook has a task of its own, which holds one message and no transaction while it waits for the
receiver. A lock keeps other processes away, but the order does not rest on it: whoever sends
takes the first message of the outbox.
"""

import os
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import aiohttp
from aiohttp.abc import ResolveResult
from standardwebhooks import Webhook as Signer
from yarl import URL

from youfeed import __version__, log
from youfeed.alerts import webhooks
from youfeed.alerts.webhooks import MAX_BODY, Event, Message, Receiver
from youfeed.db.database import Database
from youfeed.db.locks import Locks
from youfeed.display import duration
from youfeed.errors import DatabaseUnavailable, YoufeedError
from youfeed.feeds import stream
from youfeed.fetch.dialing import explain, verifying_context
from youfeed.fetch.hosts import LONGEST_RETRY_AFTER
from youfeed.fetch.responses import retry_after
from youfeed.threads import Tasks

TIMEOUT = 15
PAGE_SIZE = 100
# The lock is then taken anew, in case the process has stood still and lost it.
_TURN = 5
_GRACE = 2
# Below the 5 seconds after which common servers close an idle connection under our next request.
_KEEP_ALIVE = 3
_MOST_READ = 64 * 1024


class DeliveryFailed(YoufeedError):
    """Its words are our own, as a library's or the receiver's may quote a secret in the URL."""

    # Seconds that the receiver has asked us to wait.
    asked_wait = 0.0


class Sender:
    def __init__(
        self, db: Database, resolve: Mapping[str, str], tls: ssl.SSLContext | None = None
    ) -> None:
        self._db = db
        self._resolve = resolve
        self._tls = tls
        self._locks = Locks(db)
        self._client: WebhookClient | None = None
        self._tasks = Tasks()
        self._being_served: set[int] = set()
        self._is_closing = False

    async def start_due(self) -> bool:
        """Start sending to the webhooks that are due, and wait for none. False if none exists."""
        known = await webhooks.which_are_due(self._db)
        for webhook_id, is_due in known.items():
            if is_due and webhook_id not in self._being_served and not self._is_closing:
                self._being_served.add(webhook_id)
                self._tasks.start(self._serve(webhook_id))
        return bool(known)

    async def send_once(self) -> None:
        """For a command that ends: what fails, or takes too long, is left for the next."""
        try:
            await self.start_due()
            await self._tasks.wait(TIMEOUT)
        finally:
            await self.close()

    async def close(self) -> None:
        """A delivery that is cut short comes again."""
        self._is_closing = True
        await self._tasks.stop(_GRACE)
        if self._client:
            await self._client.close()

    async def _serve(self, webhook_id: int) -> None:
        try:
            while await self._take_turn(webhook_id):
                pass
        finally:
            self._being_served.discard(webhook_id)

    async def _take_turn(self, webhook_id: int) -> bool:
        """Returns whether there may be more to send at once."""
        async with self._locks.attempt(f"webhook {webhook_id}") as is_ours:
            if not is_ours or not (receiver := await webhooks.receiver(self._db, webhook_id)):
                return False
            end = time.monotonic() + _TURN
            try:
                while time.monotonic() < end:
                    if not (message := await self._next(webhook_id)) or self._is_closing:
                        return False
                    receiver = await self._deliver(receiver, message)
                return True
            except DeliveryFailed as error:
                await self._back_off(receiver, str(error), error.asked_wait)
            except DatabaseUnavailable:
                raise
            except Exception:
                log.bug("webhook_crashed", webhook=webhook_id)
                await self._back_off(receiver, "youfeed failed on this message: see its log.")
            return False

    async def _next(self, webhook_id: int) -> Message | None:
        while True:
            message = await webhooks.next_message(self._db, webhook_id)
            if message is None:
                if not await self._add_page(webhook_id):
                    return None
            elif await webhooks.trim_message(self._db, webhook_id, message):
                continue
            elif message.event is Event.ALERT or not await self._withdraw(webhook_id, message):
                return message

    async def _add_page(self, webhook_id: int) -> bool:
        db = self._db
        if (start := await webhooks.cursor_of(db, webhook_id)) is None:
            return False
        limit = PAGE_SIZE
        while True:
            page = await stream.read(db, start, limit)
            body = webhooks.message_body(Event.CHANGES, db.now(), page.document())
            if (size := len(body.encode())) <= MAX_BODY or len(page) == 1:
                break
            limit = max(len(page) * MAX_BODY // size, 1)
        await webhooks.add_page(db, webhook_id, start, page.cursor, body if page else None)
        return bool(page)

    async def _withdraw(self, webhook_id: int, page: Message) -> bool:
        """Take out of a page what was deleted while it waited, as by a takedown or an erasure."""
        entry_ids, feed_ids = await webhooks.deleted_among(
            self._db, *webhooks.ids_in_page(page.body)
        )
        if not entry_ids and not feed_ids:
            return False
        body = webhooks.page_without(page.body, entry_ids, feed_ids)
        await webhooks.reword_message(self._db, webhook_id, page, body)
        return True

    async def _deliver(self, receiver: Receiver, message: Message) -> Receiver:
        if self._client is None:  # Most processes never need one.
            self._client = WebhookClient(TIMEOUT, self._resolve, self._tls)
        await self._client.post(receiver, message)
        await webhooks.note_delivery(self._db, receiver.id, message)
        if receiver.failures:
            log.info("webhook_recovered", webhook=receiver.id, failures=receiver.failures)
        return replace(receiver, failures=0)

    async def _back_off(self, receiver: Receiver, error: str, asked_wait: float = 0) -> None:
        wait = max(webhooks.back_off(receiver.failures + 1), min(asked_wait, LONGEST_RETRY_AFTER))
        # The host alone: a secret may be anywhere in the rest of the address.
        host = receiver.url.authority
        log.warning("webhook_failed", webhook=receiver.id, host=host, reason=error, retry_in=wait)
        await webhooks.note_failure(self._db, receiver.id, error, wait)


class WebhookClient:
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
        if not 200 <= response.status < 300:
            note = ", and redirects are not followed" if 300 <= response.status < 400 else ""
            failure = DeliveryFailed(f"It answered {response.status}{note}.")
            failure.asked_wait = retry_after(response.headers, datetime.now(UTC)) or 0
            raise failure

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
