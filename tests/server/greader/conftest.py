import pytest

from tests.server.greader.client import sign_in


@pytest.fixture
async def ada(app):
    return await sign_in(app)
