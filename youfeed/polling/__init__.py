"""Polling: claims, schedules and outcomes; also sitemaps, WebSub and image look-ups."""

from youfeed.polling.store.queue import claim_fetched
from youfeed.polling.store.websub import hub_problem

__all__ = ["claim_fetched", "hub_problem"]
