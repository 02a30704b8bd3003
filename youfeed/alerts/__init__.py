"""Webhooks, which tell the operator's app of changes, and the alerts that users save.

`matcher` fires alerts into the outbox, and `sender` delivers what is there.
"""

from youfeed.alerts.saving import add_alert, remove_alert, rename_folder
from youfeed.alerts.store.alerts import erase, export, list_alerts
from youfeed.alerts.store.firings import sweep_firings
from youfeed.alerts.store.outbox import carry_over
from youfeed.alerts.store.webhooks import list_webhooks
from youfeed.alerts.types import MAX_ALERTS, MAX_WEBHOOKS, Alert, Event, Webhook
from youfeed.alerts.webhooks import add_webhook, remove_webhook

__all__ = [
    "MAX_ALERTS",
    "MAX_WEBHOOKS",
    "Alert",
    "Event",
    "Webhook",
    "add_alert",
    "add_webhook",
    "carry_over",
    "erase",
    "export",
    "list_alerts",
    "list_webhooks",
    "remove_alert",
    "remove_webhook",
    "rename_folder",
    "sweep_firings",
]
