"""What the handlers share."""

from aiohttp import web

from youfeed.app import Service
from youfeed.context import Context

CONTEXT = web.AppKey("context", Context)
SERVICE = web.AppKey("service", Service)
TOKEN = web.AppKey("token", str)
