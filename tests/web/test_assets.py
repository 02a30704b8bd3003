from youfeed.web import pages


async def test_a_file_is_kept_for_good_only_under_its_own_version(app):
    current = await app.anyone.get(pages.url("base.css"))
    assert current.content_type == "text/css" and "immutable" in current.headers["Cache-Control"]
    assert (await app.anyone.get("/static/base.css?v=1")).headers["Cache-Control"] == "no-cache"
    assert (await app.anyone.get("/static/missing.css")).status == 404
