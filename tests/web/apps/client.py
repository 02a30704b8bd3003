"""A small client of the Google Reader API."""

from tests.support.sites import rss
from youfeed.accounts import credentials

API = "/reader/api/0"
READING_LIST, READ, UNREAD, STARRED = (
    f"user/-/state/com.google/{state}"
    for state in ("reading-list", "read", "kept-unread", "starred")
)
LONG = "tag:google.com,2005:reader/item/"


def label(name):
    return f"user/-/label/{name}"


def pairs(fields):
    """A list is a repeated field."""
    return [
        (name, str(value))
        for name, given in fields.items()
        for value in (given if isinstance(given, list) else [given])
    ]


async def sign_in(app, user="ada"):
    password = await credentials.new_password(app.db, user)
    form = {"Email": user, "Passwd": password, "output": "json"}
    response = await app.anyone.post("/accounts/ClientLogin", data=form)
    return Client(app, user, password, (await response.json())["Auth"])


class Client:
    def __init__(self, app, user, password, token):
        self.app, self.user, self.password, self.token = app, user, password, token
        self.headers = {"Authorization": f"GoogleLogin auth={token}"}

    async def send(self, method, path, status=200, **options):
        """The answer's JSON, or else its text."""
        url = f"{API}/{path}" if isinstance(path, str) and path[0] != "/" else path
        headers = self.headers | options.pop("headers", {})
        response = await self.app.anyone.request(method, url, headers=headers, **options)
        assert response.status == status, await response.text()
        is_json = response.content_type == "application/json"
        return await (response.json() if is_json else response.text())

    async def get(self, path, status=200, **fields):
        return await self.send("GET", path, status, params=pairs(fields))

    async def post(self, path, status=200, **fields):
        return await self.send("POST", path, status, data=pairs(fields))

    async def follow(self, site, path, *items, **fields):
        """Returns the feed's stream id."""
        if items:
            site[path] = rss(*items)
        stream = (await self.post("subscription/quickadd", quickadd=site.url(path)))["streamId"]
        await self.post("subscription/edit", ac="edit", s=stream, **fields)
        return stream

    async def items(self, s=READING_LIST, **fields):
        """By title."""
        page = await self.get("stream/contents", s=s, **fields)
        return {item["title"]: item for item in page["items"]}

    async def titles(self, s=READING_LIST, **fields):
        return "".join(sorted(await self.items(s, **fields)))

    async def ids(self, s=READING_LIST, **fields):
        """Of all pages."""
        found = []
        while True:
            page = await self.get("stream/items/ids", s=s, **fields)
            found += [reference["id"] for reference in page["itemRefs"]]
            if "continuation" not in page:
                return found
            assert isinstance(page["continuation"], str)
            fields["c"] = page["continuation"]

    async def tag(self, titles, **fields):
        items = await self.items()
        assert await self.post("edit-tag", i=[items[t]["id"] for t in titles], **fields) == "OK"

    async def subscriptions(self):
        """Each stream id's title and labels."""
        listed = (await self.get("subscription/list", output="json"))["subscriptions"]
        return {s["id"]: (s["title"], [c["label"] for c in s["categories"]]) for s in listed}
