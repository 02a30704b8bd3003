import json

from tests.stories.support import BRIDGE, POOL
from youfeed.feeds import catalogue
from youfeed.reading import subscriptions


async def test_the_command_prints_the_listed_feeds_stories_or_a_users(press, youfeed):
    await press.publish("a.test", BRIDGE[0])
    await press.publish("b.test", BRIDGE[1])
    await catalogue.set_listed(press.app.db, 1, False)  # It is admin's own all the same.
    await subscriptions.unfollow(press.app.db, "admin", 2)
    await press.publish("private.test", POOL, user="anna")
    printed = youfeed("stories").stdout
    assert all(text in printed for text in (*BRIDGE[:2], "2 sources", "https://b.test/n0"))
    assert POOL not in printed
    [story] = json.loads(youfeed("stories", "--user", "anna", "--json").stdout)
    assert (story["title"], story["entries"][0]["read"]) == (POOL, False)
