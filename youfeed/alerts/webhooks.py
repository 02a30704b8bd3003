"""Adding and removing webhooks."""

import secrets
from base64 import b64encode
from collections.abc import Collection

from youfeed import changes
from youfeed.alerts.store import webhooks as store
from youfeed.alerts.types import Event, NewWebhook
from youfeed.db.database import Database
from youfeed.errors import NotFound
from youfeed.urls import Url


async def add_webhook(db: Database, address: str, wanted: Collection[Event]) -> NewWebhook:
    """It is told of what happens from now on. The address is the operator's, so any will do."""
    url, events = Url.parse(address).full, [event for event in Event if event in wanted]
    secret = "whsec_" + b64encode(secrets.token_bytes(32)).decode()
    webhook_id = await store.add(db, url, events, secret, await changes.present(db))
    return NewWebhook(webhook_id, url, events, secret)


async def remove_webhook(db: Database, webhook_id: int) -> None:
    """With all that it has yet to be sent."""
    if not await store.remove(db, webhook_id):
        raise NotFound(f"There is no webhook {webhook_id}.").with_hint(
            "`youfeed webhooks` lists them."
        )
