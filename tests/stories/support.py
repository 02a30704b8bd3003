"""Newspapers on loopback, and a few events for them to report."""

from tests.support.sites import item, rss

BRIDGE = (
    "Crolla un ponte sul Tanaro ad Asti, nessun ferito",
    "Asti, crollato il ponte sul Tanaro: strade chiuse",
    "Paura ad Asti per il crollo di un ponte sul Tanaro",
)
# The first two are two stories until the third joins them.
FERRY = (
    "Traghetto incagliato nel porto, passeggeri evacuati",
    "La guardia costiera soccorre la nave Aurora",
    "Traghetto Aurora incagliato, la guardia costiera evacua i passeggeri della nave",
)
# Three events of one subject.
AFFAIR = (
    "Rogo nella discoteca Orione di Valdoro, sei vittime",
    "Arrestato il gestore dell'Orione di Valdoro: uscite sbarrate",
    "Valdoro, folla ai funerali dei ragazzi dell'Orione",
)
POOL = "Chiude la piscina comunale"


class Press:
    def __init__(self, site, app):
        self.site = site
        self.app = app
        self.items = {}
        self.feeds = {}

    def write(self, host, title, name=None, **fields):
        """Adds an item to the host's feed, or replaces the one of that name."""
        items = self.items.setdefault(host, {})
        name = name or f"n{len(items)}"
        items[name] = item(name, title=title, **{"link": f"https://{host}/{name}"} | fields)
        self.site[f"{host}/feed.xml"] = rss(*items.values(), title=host)
        return self.site.url(host=host)

    async def store(self, host, title):
        """Has an item stored and not grouped."""
        await self.app.services.following.add("admin", self.write(host, title), publish=True)

    async def publish(self, host, title, name=None, user="admin", **fields):
        """Writes, and has the item stored and grouped."""
        url = self.write(host, title, name, **fields)
        if host not in self.feeds:
            self.feeds[host] = await self.app.add(url, user, publish=user == "admin")
        await self.app.poll(self.feeds[host])

    async def story_of(self, title):
        [story] = {e["story_id"] for e in await self.app.entries() if e["title"] == title}
        return story
