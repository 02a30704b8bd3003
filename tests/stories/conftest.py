import pytest

from tests.alerts.conftest import make_receiver, receiver  # noqa: F401
from tests.stories.support import Press


@pytest.fixture
def press(site, app):
    return Press(site, app)
