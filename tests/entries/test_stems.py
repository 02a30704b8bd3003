import pytest

from youfeed.entries import Stemmer
from youfeed.entries.store import stems
from youfeed.formats.text import search_words

TEXTS = [
    "Le elezioni nelle città, e l'elezione del sindaco",
    "Il sindaco: «Covid-19, 3,5 milioni a Große Straße e a МОСКВА 東京»",
    "e di che",
    "",
]


@pytest.mark.parametrize("remembered", [0, 1000])
async def test_remembered_stems_are_those_of_postgresql(app, monkeypatch, remembered):
    monkeypatch.setattr(stems, "_MOST_REMEMBERED", remembered)
    stemmer = Stemmer()
    for text in TEXTS * 2:
        found = await stemmer.stem(app.db, [text, TEXTS[0]])
        sql = "SELECT tsvector_to_array(to_tsvector('italian', $1))"
        assert set(found[text].split()) == set(await app.db.value(sql, search_words(text)))


async def test_known_words_need_no_database(app):
    stemmer = Stemmer()
    await stemmer.stem(app.db, TEXTS)
    assert await stemmer.stem(None, ["Sindaco e città"]) == {"Sindaco e città": "sindac citt"}
