import pytest

from tests.stories.support import Press


@pytest.fixture
def press(site, app):
    return Press(site, app)
