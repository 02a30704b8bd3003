"""What readers get of subjects. Here the tests choose the subjects, and the grouper does not."""

import pytest

from tests.stories.support import BRIDGE, POOL, Press
from youfeed.reading import marks, stories
from youfeed.reading.types import Query, StoryFold, StoryOrder
from youfeed.stories import grouping, progress

TITLES = [POOL, "Rubato un trattore", "Nevica in collina", "Apre il museo", "Sciopero dei taxi"]


async def move(app, subject, *story_ids):
    revision = await app.db.value("UPDATE grouper SET revision = revision + 1 RETURNING revision")
    await app.db.execute(grouping._SET_SUBJECTS, story_ids, [subject] * len(story_ids), revision)


@pytest.fixture
def press(app, site):
    return Press(site, app)


@pytest.fixture
async def five(press, app):
    """Stories 1 to 5, newest first. 1 and 3 are one subject, and so are 2 and 5."""
    for number, title in enumerate(TITLES, 1):
        await press.publish(f"paper{number}.test", title, age=number * 3 * 3600)
    await move(app, 1, 3)
    await move(app, 5, 2)


async def test_the_lists_fold_subjects_and_name_the_other_stories(app, five):
    for path in ("/v1/stories", "/v1/users/admin/stories"):
        found = (await (await app.http.get(path)).json())["stories"]
        assert [story["subject_id"] for story in found] == [1, 5, 1, 4, 5]
        folded = (await (await app.http.get(path, params={"fold": "subject"})).json())["stories"]
        assert folded == [found[0], found[1], found[3]]
        assert [story["related"] for story in folded] == [
            [{"id": 3, "title": TITLES[2], "sources": 1}],
            [{"id": 5, "title": TITLES[4], "sources": 1}],
            [],
        ]
        assert await (await app.http.get(f"{path}/3")).json() == found[2]


async def test_related_stories_are_five_of_those_that_the_caller_may_see(press, app, five):
    await press.publish("private.test", BRIDGE[0], user="anna")
    await press.publish("a.test", "Torna la fiera", age=20 * 3600)
    await press.publish("b.test", "Crisi del latte", age=21 * 3600)
    await move(app, 1, *range(2, 9))
    for query in (Query("admin"), Query(listed=True)):
        assert [one.id for one in (await stories.story(app.db, query, 2)).related] == [
            1,
            3,
            4,
            5,
            7,
        ]
    assert (await stories.story(app.db, Query("anna"), 6)).related == []


@pytest.mark.parametrize("order", StoryOrder)
async def test_folded_pages_hold_still_while_subjects_change_and_are_read(app, five, order):
    query, fold = Query("admin", read=False), StoryFold.SUBJECT
    seen, start = await stories.front_page(app.db, query, order, 1, fold=fold)
    await marks.mark(app.db, "admin", [seen[0].entries[0].entry.id], read=True)
    await move(app, 3, 3)
    await move(app, 1, 4)
    while start:
        page, start = await stories.front_page(app.db, query, order, 1, start)
        seen = [*seen, *page]
    assert [story.id for story in seen] == [1, 2, 4]


@pytest.mark.parametrize("order", StoryOrder)
async def test_marking_a_story_marks_no_other_and_the_next_leads_its_subject(app, five, order):
    await app.http.post("/v1/users/admin/marks", json={"story": 1, "read": True})
    query = Query("admin", read=False)
    page = await stories.front_page(app.db, query, order, fold=StoryFold.SUBJECT)
    assert [story.id for story in page.stories] == [3, 2, 4]


async def test_a_story_without_entries_loses_its_subject_once_it_has_closed(app, five):
    await app.db.execute("DELETE FROM entries WHERE story_id IN (2, 3)")
    await app.db.execute("DELETE FROM open_stories WHERE id = 3")
    await progress.sweep_merges(app.db)
    assert await app.db.value("SELECT array_agg(story_id) FROM story_subjects") == [2]
