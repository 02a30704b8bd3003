from tests.support.sites import rss


def test_titles_and_folders_are_set_listed_and_exported(youfeed, site):
    site["/1"], site["/2"] = rss("a"), rss("b")
    youfeed("add", site.url("/1"), site.url("/2"), "--folder", "Sport")
    said = youfeed("arrange", 1, "--title", "Il mio", "--folder", "Italia / Nord").stdout
    assert said == "Feed 1, Il mio, is in Italia / Nord.\n"
    [feed] = youfeed.json("feeds", "--user", "admin", "--folder", "Italia")
    assert (feed["custom_title"], feed["folders"]) == ("Il mio", ["Italia / Nord"])
    [entry] = youfeed.json("entries", "--user", "admin", "--folder", "Sport", "--unread")
    assert entry["title"] == "b"
    assert [own["folders"] for own in youfeed.json("export")] == [[["Italia", "Nord"]], [["Sport"]]]
