"""Lists and counts against a naive model, which keeps a set of read articles for each user."""

from dataclasses import dataclass, field
from random import Random

import pytest

from tests.support.sites import item, rss
from youfeed.feeds import catalogue
from youfeed.reading import counts, marks, selections, subscriptions, timelines, types
from youfeed.reading.counts import unread_counts

USERS = ("ada", "bea")
FOLDERS = ("Italia", "Italia / Nord", "Sport")
TOPICS = ("calcio", "melone", "Meloni", "borsa")
# What each query finds. The two words with one stem differ only as phrases.
QUERIES = {
    "calcio": {"calcio"},
    "melone": {"melone", "Meloni"},
    '"Meloni"': {"Meloni"},
    'borsa OR "melone"': {"borsa", "melone"},
    'notizia -"melone" -calcio': {"Meloni", "borsa"},
}


@dataclass(eq=False)
class Article:
    name: str
    topic: str
    age: int
    link: str | None


@dataclass(eq=False)
class Copy:
    id: int
    feed: int
    article: Article
    step: int


@dataclass
class Reader:
    folders: dict = field(default_factory=dict)
    followed_in: dict = field(default_factory=dict)
    read: set = field(default_factory=set)
    saved: set = field(default_factory=set)
    mutes: list = field(default_factory=list)
    moments: list = field(default_factory=list)


class World:
    def __init__(self, app, site, seed):
        self.app, self.db, self.site, self.random = app, app.db, site, Random(seed)
        self.readers = {user: Reader() for user in USERS}
        self.paths, self.items = {}, {}
        self.articles, self.copies, self.names = [], [], {}
        self.step = 0

    async def start(self):
        for number in range(5):
            path = f"/{number}"
            self.site[path] = rss()
            feed = await self.app.add(self.site.url(path))
            await catalogue.set_listed(self.db, feed, True)
            self.paths[feed], self.items[feed] = path, []
            await self.publish(feed)
        for user in USERS * 3:
            await self.follow(user)

    def any_feed(self):
        return self.random.choice(list(self.paths))

    async def poll(self, feed):
        self.site[self.paths[feed]] = rss(
            *(
                item(a.name, link=a.link, text=f"notizia {a.topic}", age=a.age)
                for a in self.items[feed]
            )
        )
        await self.app.poll(feed)
        by_name = {article.name: article for article in self.articles}
        for entry in await self.app.entries(feed_id=feed):
            if entry["id"] not in self.names:
                self.copies.append(Copy(entry["id"], feed, by_name[entry["title"]], self.step))
                self.names[entry["id"]] = self.copies[-1]

    async def publish(self, feed):
        for _ in range(self.random.randint(1, 3)):
            others = [a for a in self.articles if a.link and a not in self.items[feed]]
            if others and self.random.random() < 0.4:
                article = self.random.choice(others)
            else:
                name = f"n{len(self.articles)}"
                link = self.random.choice([f"https://giornale.example/{name}"] * 4 + [""])
                age = 600 * self.random.randint(1, 30)
                self.articles.append(
                    article := Article(name, self.random.choice(TOPICS), age, link)
                )
            self.items[feed].append(article)
        await self.poll(feed)

    async def arrive(self, _):
        await self.publish(self.any_feed())

    async def edit(self, _):
        article = self.random.choice(self.articles)
        carriers = [feed for feed, items in self.items.items() if article in items]
        article.topic = self.random.choice(TOPICS)
        article.age += 300
        article.link = article.link and f"{article.link}-bis"
        for feed in carriers:
            await self.poll(feed)

    async def follow(self, user):
        reader, feed = self.readers[user], self.any_feed()
        await subscriptions.follow_listed(self.db, user, feed)
        reader.followed_in.setdefault(feed, self.step)
        reader.folders[feed] = self.random.sample(FOLDERS, self.random.randint(0, 2))
        await subscriptions.arrange(self.db, user, feed, folders=reader.folders[feed])

    async def unfollow(self, user):
        reader, feed = self.readers[user], self.any_feed()
        await subscriptions.unfollow(self.db, user, feed)
        reader.folders.pop(feed, None)
        reader.followed_in.pop(feed, None)

    async def mark(self, user):
        reader = self.readers[user]
        ids = self.random.sample(list(self.names), 4)
        read, saved = (self.random.choice([True, False, None]) for _ in range(2))
        await marks.mark(self.db, user, ids, read=read, saved=saved)
        asked = sorted((self.names[i] for i in ids), key=lambda copy: copy.id)
        for copy in [c for c in asked if c.feed in reader.folders or c in reader.saved]:
            if read is not None:
                (reader.read.add if read else reader.read.discard)(copy.article)
            if saved and not self.is_saved(reader, copy):
                reader.saved.add(copy)
            elif saved is False:
                reader.saved = {c for c in reader.saved if c.article is not copy.article}

    async def mark_all(self, user):
        reader = self.readers[user]
        step, as_of = self.random.choice(reader.moments[-6:])
        scope = self.random.choice([{}, *self.scopes()])
        await marks.mark_all_read(self.db, user, as_of, **scope)
        reader.read |= {
            copy.article
            for copy in self.within(reader, **scope)
            if copy.step <= step and reader.followed_in[copy.feed] <= step
        }

    async def mute(self, user):
        self.readers[user].mutes = self.random.sample(list(QUERIES), self.random.randint(0, 2))
        await selections.set_mutes(self.db, user, self.readers[user].mutes)

    async def merge(self, _):
        if len(self.paths) < 3:
            return
        old, survivor = self.random.sample(list(self.paths), 2)
        await self.app.move(old, self.site.url(self.paths[survivor]))
        kept = {copy.article: copy for copy in self.copies if copy.feed == survivor}
        for copy in [copy for copy in self.copies if copy.feed == old]:
            copy.feed = survivor
            if twin := kept.get(copy.article):
                self.copies.remove(copy)
                self.names = {i: twin if c is copy else c for i, c in self.names.items()}
                for reader in self.readers.values():
                    reader.saved = {twin if c is copy else c for c in reader.saved}
        self.items[survivor] += [a for a in self.items.pop(old) if a not in kept]
        del self.paths[old]
        for reader in self.readers.values():
            if old in reader.folders:
                reader.folders[survivor] = reader.folders.get(survivor, []) + reader.folders.pop(
                    old
                )
                since = reader.followed_in.pop(old)
                reader.followed_in[survivor] = min(since, reader.followed_in.get(survivor, since))

    def scopes(self):
        return [{"feed_id": self.any_feed()}, {"folder": self.random.choice(FOLDERS)}]

    def is_saved(self, reader, copy):
        return any(other.article is copy.article for other in reader.saved)

    def within(self, reader, feed_id=None, folder=None):
        return [
            copy
            for copy in self.copies
            if copy.feed in reader.folders and feed_id in (None, copy.feed)
            if not folder or any(name.startswith(folder) for name in reader.folders[copy.feed])
        ]

    def expected(self, reader, read=None, saved=False, search=None, after=-1, **scope):
        muted = {topic for query in reader.mutes for topic in QUERIES[query]}
        first = {}
        copies = reader.saved if saved and not scope else self.within(reader, **scope)
        for copy in sorted(copies, key=lambda copy: copy.id):
            if self.is_saved(reader, copy) or not (saved or copy.article.topic in muted):
                first.setdefault(copy.article, copy)
        return [
            (copy.id, copy.article in reader.read, self.is_saved(reader, copy))
            for copy in sorted(first.values(), key=lambda copy: (copy.article.age, -copy.id))
            if read in (None, copy.article in reader.read) and copy.step > after
            if not search or copy.article.topic in QUERIES[search]
        ]

    async def listed(self, user, **conditions):
        query, found, start = types.Query(user, fold=True, **conditions), [], None
        limit = self.random.choice([2, 5, 50])
        while True:
            page = await timelines.page(self.db, query, limit, start)
            found += [(shown.entry.id, shown.read, shown.saved) for shown in page.entries]
            if not (start := page.next):
                return found[::-1] if query.oldest_first else found

    async def check(self, user):
        reader, random = self.readers[user], self.random
        reader.moments.append((self.step, await timelines.present(self.db)))
        step, as_of = random.choice(reader.moments[-10:])
        mixed = random.choice([{}, *self.scopes()]) | {
            "read": random.choice([None, True, False]),
            "saved": random.random() < 0.3,
            "search": random.choice([None] * 5 + list(QUERIES)),
        }
        assert await self.listed(user) == self.expected(reader)
        assert await self.listed(user, read=False) == self.expected(reader, read=False)
        found = await self.listed(user, oldest_first=random.random() < 0.5, **mixed)
        assert found == self.expected(reader, **mixed), mixed
        found = await self.listed(user, since=as_of, **mixed)
        assert found == self.expected(reader, after=step, **mixed), mixed

        def unread(**scope):
            return len(self.expected(reader, read=False, **scope))

        used = [name for names in reader.folders.values() for name in names]
        assert await unread_counts(self.db, user) == types.Counts(
            unread(),
            {feed: unread(feed_id=feed) for feed in reader.folders},
            {f: unread(folder=f) for f in FOLDERS if any(name.startswith(f) for name in used)},
        )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
async def test_lists_and_counts_agree_with_a_naive_model(app, site, monkeypatch, seed):
    if seed % 2:  # The ways taken for many entries.
        monkeypatch.setattr(counts, "ONE_BY_ONE", 0)
        monkeypatch.setattr(timelines, "LATEST", 4)
    world = World(app, site, seed)
    await world.start()
    weights = {world.arrive: 5, world.mark: 6, world.mark_all: 4, world.follow: 3}
    weights |= {world.unfollow: 1, world.mute: 1, world.edit: 2, world.merge: 1}
    for user in USERS:
        await world.check(user)
    for world.step in range(1, 60):
        [action] = world.random.choices(list(weights), list(weights.values()))
        user = world.random.choice(USERS)
        await action(user)
        await world.check(user)
