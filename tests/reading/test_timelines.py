import pytest

from tests.support.sites import item, rss
from youfeed.reading import timelines, types


@pytest.mark.parametrize("latest", [0, 5, 25, 3000])
@pytest.mark.parametrize(("word", "every"), [("notizie", 1), ("derby", 3), ("elezione", 19)])
async def test_a_search_finds_the_same_however_far_back_it_must_look(
    app, site, monkeypatch, latest, word, every
):
    def entry(n):
        text = "notizia" + " derby" * (n % 3 == 0) + " elezioni" * (n % 19 == 0)
        return item(f"s{n}", text=text, age=600 + 60 * n)

    monkeypatch.setattr(timelines, "LATEST", latest)
    site["/even"] = rss(*map(entry, range(0, 40, 2)))
    site["/odd"] = rss(*map(entry, range(1, 40, 2)), entry(0))
    site["/theirs"] = rss(entry(57))
    for path, user in (("/even", "ada"), ("/odd", "ada"), ("/theirs", "bea")):
        await app.add(site.url(path), user)
    query = types.Query("ada", search=word, fold=True)
    titles, position = [], None
    while position or not titles:
        page, position = await timelines.timeline(app.db, query, 2, position)
        assert page
        titles += [entry.title for entry in page]
    assert titles == [f"s{n}" for n in range(0, 40, every)]
