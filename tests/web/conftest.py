from contextlib import AsyncExitStack

import aiohttp
import pytest

from youfeed.app import Service
from youfeed.web.application import listening


@pytest.fixture
async def serve(make_app):
    """Starts the service with its HTTP server, and returns the app with a client as `http`."""
    async with AsyncExitStack() as stack:

        async def start(polls=False, **settings):
            app = await make_app(api_token="secret", **settings)
            app.service = Service(app.services, polls=polls)
            app.address = await stack.enter_async_context(
                listening(app.services, app.service.scheduler)
            )
            app.service.start()
            stack.push_async_callback(app.service.stop)
            for name, headers in (("http", {"Authorization": "Bearer secret"}), ("anyone", {})):
                client = aiohttp.ClientSession(app.address, headers=headers)
                setattr(app, name, await stack.enter_async_context(client))
            return app

        yield start


@pytest.fixture
async def app(serve):
    return await serve()
