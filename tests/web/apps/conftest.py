import pytest

from tests.web.apps.client import sign_in


@pytest.fixture
async def ada(app):
    return await sign_in(app)
