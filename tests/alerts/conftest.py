import json

import pytest
from standardwebhooks import Webhook

from tests.support.sites import status
from tests.web.conftest import serve  # noqa: F401
from youfeed.alerts import webhooks


class Receiver:
    """The operator's app. It checks each signature as a real one would."""

    def __init__(self, site):
        self.site = site
        self.secret = None
        self.answer(204)

    def answer(self, code):
        self.site["*"] = status(code)

    async def register(self, app, *events, url=None):
        new = await webhooks.add_webhook(app.db, url or self.site.url("/hook"), events)
        self.id, self.secret = new.id, new.secret
        return self

    def messages(self):
        """Those that it accepted."""
        accepted = (seen for seen in self.site.seen if seen.status == 204)
        return [Webhook(self.secret).verify(seen.body, dict(seen.headers)) for seen in accepted]

    def attempts(self):
        return [(seen.headers["webhook-id"], json.loads(seen.body)) for seen in self.site.seen]

    def titles(self):
        pages = (message["data"] for message in self.messages() if message["type"] == "changes")
        return [entry["title"] for page in pages for entry in page["entries"]]

    def alerts(self):
        fired = (message["data"] for message in self.messages() if message["type"] == "alert")
        return [(data["user"], data["entry"]["title"]) for data in fired]


@pytest.fixture
def make_receiver(make_site):
    return lambda **options: Receiver(make_site(**options))


@pytest.fixture
def receiver(make_receiver):
    return make_receiver()
