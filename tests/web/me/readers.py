"""A reader without a browser, and some news for them."""

from selectolax.lexbor import LexborHTMLParser

from tests.support.sites import Reply, item, rss
from youfeed.reading import subscriptions

QUAKE = "Terremoto a Norcia, scossa di magnitudo 5 nella notte"
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="900" height="600"/>'


class Page:
    def __init__(self, response, text):
        self.status, self.headers, self.text = response.status, response.headers, text
        self.html = LexborHTMLParser(text)

    def all(self, selector):
        return [" ".join(node.text().split()) for node in self.html.css(selector)]

    def one(self, selector):
        [text] = self.all(selector)
        return text

    def attribute(self, selector, name="value"):
        return self.html.css_first(selector).attributes[name]


class Reader:
    def __init__(self, app, password=None):
        self.app, self.password, self.headers = app, password, {"Accept-Language": "en"}

    @classmethod
    async def signed_in(cls, app, user):
        made = await (await app.http.post(f"/v1/users/{user}/password")).json()
        reader = cls(app, made["password"])
        assert (await reader.post("/me/sign-in", **made)).status == 303
        reader.key = (await reader.get("/me/saved")).attribute("[name=key]")
        return reader

    key = ""

    async def get(self, path, **headers):
        return await self.send("GET", path, headers=headers)

    async def post(self, path, headers=None, **form):
        return await self.send("POST", path, headers=headers, data={"key": self.key, **form})

    async def send(self, method, path, headers=None, **options):
        response = await self.app.anyone.request(
            method, path, headers=self.headers | (headers or {}), allow_redirects=False, **options
        )
        # An ended session's cookie is kept, as a thief would keep it.
        if (cookie := response.cookies.get("youfeed_reader")) and cookie.value:
            self.headers["Cookie"] = f"{cookie.key}={cookie.value}"
        return Page(response, await response.text())


def article(host, name, title, age=600, text=None, picture=None):
    extra = f'<enclosure url="{picture}" type="image/png"/>' if picture else ""
    return item(name, link=f"https://{host}/{name}", title=title, age=age, text=text, extra=extra)


async def stock(app, site, user):
    """Three papers with the earthquake and one more article each. Gamma's picture is broken."""
    site["/photo.png"] = Reply(PICTURE, headers={"Content-Type": "image/svg+xml"})
    photo, missing = site.url("/photo.png"), site.url("/missing.png")
    excerpt = "La scossa è stata avvertita in tutta l’Umbria. Nessun ferito a Norcia."
    papers = {
        "Alfa": ("Cronaca", QUAKE, "Il festival del cinema apre con una commedia", None),
        "Beta": ("Cronaca / Umbria", f"{QUAKE}: paura", "Sciopero dei treni venerdì", None),
        "Gamma": ("Sport", f"Forte {QUAKE}", "Tennis, finale sospesa per pioggia", missing),
    }
    ids = []
    for name, (folder, shared, own, picture) in papers.items():
        host = f"{name.lower()}.test"
        site[f"{host}/feed.xml"] = rss(
            article(host, "sisma", shared, text=excerpt, picture=photo),
            article(host, "altro", own, age=7200, picture=picture),
            title=name,
            channel="<language>it-IT</language>",
        )
        ids.append(await app.add(site.url(host=host), user))
        await subscriptions.arrange(app.db, user, ids[-1], folders=[folder])
    return ids
