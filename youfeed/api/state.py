"""What the handlers share."""

from aiohttp import web

from youfeed.jobs.context import Context
from youfeed.jobs.service import Service

CONTEXT = web.AppKey("context", Context)
SERVICE = web.AppKey("service", Service)
TOKEN = web.AppKey("token", str)
