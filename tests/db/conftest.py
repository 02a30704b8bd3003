import pytest

from tests.db.servers import Postgres


@pytest.fixture(scope="session")
def hosted(authority):
    with Postgres(authority) as server:
        yield server


@pytest.fixture
def tenant(hosted):
    """The name of an empty database on the hosted server, and of the role that owns it."""
    return hosted.new_database()
