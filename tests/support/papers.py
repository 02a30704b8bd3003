"""Feeds with a past, and what becomes of them."""

from tests.support.sites import item, rss

DAY = 86400
NEWS = (
    "Il consiglio comunale approva il bilancio",
    "Chiuso il ponte sul fiume per lavori",
    "Il sindaco inaugura la nuova scuola comunale",
    "Pallavolo, la squadra cittadina vince ancora",
    "Lavori sul ponte, il sindaco risponde al consiglio",
)
GAMBLING = (
    "I migliori casino online con bonus",
    "Bonus senza deposito: la guida ai casino",
    "Slot online che pagano di più",
    "Roulette dal vivo nei casino stranieri",
)


def paced(every, silent=0, entries=8, title="Giornale", **options):
    """An entry every so many days, and then none for `silent` days."""
    ages = (round((silent + n * every) * DAY) + 60 for n in range(entries))
    return rss(*(item(f"{title}-{age}", age=age) for age in ages), title=title, **options)


def paper(headlines=NEWS, title="Giornale", host="giornale.example", **options):
    links = {text: f"https://{host}/{text.replace(' ', '-')}" for text in headlines}
    items = (item(text, link=link, guid=link) for text, link in links.items())
    return rss(*items, title=title, **options)


def casino(host="casino.example"):
    return paper(GAMBLING, "Migliori Casino", host)


async def codes(app, feed=1):
    return [warning.code for warning in (await app.feed(feed))["warnings"]]
