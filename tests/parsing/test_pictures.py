import pytest

PHOTO = "https://i.example/foto.jpg"
OTHER = "https://i.example/altra.jpg"


def described(markup):
    return f"<link>https://g.example/2026/a</link><description><![CDATA[{markup}]]></description>"


@pytest.mark.parametrize(
    "inside",
    [
        f'<media:content url="{PHOTO}"/>',
        f'<media:content url="{OTHER}" width="140"/><media:content url="{PHOTO}" width="900"/>',
        f'<media:group><media:thumbnail url="{PHOTO}"/></media:group>',
        f'<media:content url="/v" medium="video"><media:thumbnail url="{PHOTO}"/></media:content>',
        f'<media:content url="https://v.example/embed/a1"/><media:thumbnail url="{PHOTO}"/>',
        f'<enclosure url="/a.mp3" type="image/jpeg"/><enclosure url="{PHOTO}" type=""/>',
        f'<enclosure url="{PHOTO}" type="application/octet-stream" width="0"/>',
        f"<enclosure><url>{PHOTO}</url></enclosure>",
        f'<atom:link rel="enclosure" type="image/jpeg" href="{PHOTO}"/>',
        f"<image>{PHOTO}</image>",
        f"<image><title>Foto</title><url>{PHOTO}</url></image>",
        f'<image><![CDATA[<img src="{PHOTO}">]]></image>',
        f"<image>none</image><thumbnail>{PHOTO}</thumbnail>",
        f'<content:encoded>&lt;img src="{PHOTO}"&gt;</content:encoded>',
        described(f"<IMG alt='a > b' SRC={PHOTO}>"),
        described(f'<img src="data:image/gif;base64,R0lG" data-src="{PHOTO}">'),
        described(f'<img srcset="{OTHER} 300w,{PHOTO} 900w">'),
        described(f'<img srcset="{OTHER}, {PHOTO} 2x">'),
        described(f'<video poster="{PHOTO}" src="a.mp4"></video>'),
        described(f'&lt;img src="{PHOTO}"&gt;'),
    ],
)
def test_picture_is_found_in_any_usual_place(item, inside):
    assert item(f"<title>A</title>{inside}").image_url == PHOTO


@pytest.mark.parametrize(
    "attributes",
    [
        'src="/c.php" width="1" height="1"',
        'src="/c.php" style="width:1px;height:1px"',
        'src="/c.php" style="display: none"',
        'src="/a.png" class="wp-smiley"',
        'src="https://s.w.org/images/core/emoji/15/72x72/1f600.png"',
        'src="https://static.xx.fbcdn.net/images/emoji.php/v9/t4c/1/16/1f600.png"',
        'src="https://feeds.feedburner.com/~r/g/~4/a"',
        'src="https://secure.gravatar.com/a1"',
        'src="https://vg01.met.vgwort.de/na/a1"',
        'src="https://static.addtoany.com/buttons/share.png"',
        'src="/img/lazy_placeholder.gif"',
        'src="/img/no-image.png"',
        'src="/spacer.gif"',
        'src="javascript:a()"',
    ],
)
def test_decoration_gives_way_to_the_picture(item, attributes):
    assert item(described(f'<img {attributes}><img src="{PHOTO}">')).image_url == PHOTO


@pytest.mark.parametrize("name", ["google-pixel.jpg", "ponte-1x1.jpg", "avatar-3.jpg", "track.jpg"])
def test_picture_is_not_refused_for_its_subject(item, name):
    assert item(described(f'<img src="/{name}" width="100%">')).image_url.endswith(name)


def test_relative_picture_belongs_to_the_article(item):
    entry = item(described('<img src="a.jpg?w=1&amp;h=2">'))
    assert entry.image_url == "https://g.example/2026/a.jpg?w=1&h=2"


def test_logo_of_the_channel_is_not_the_picture(item):
    inside = f'<enclosure url="{OTHER}"/>' + described(f'<img src="{PHOTO}">')
    assert item(inside, f"<image><url>{OTHER}</url></image>").image_url == PHOTO


def test_picture_in_a_comment_is_passed_over(item):
    assert item(described(f'<!-- <img src="{OTHER}"> --><img src="{PHOTO}">')).image_url == PHOTO


@pytest.mark.parametrize(
    "markup",
    [
        '<img src="/i/facebook.png">',
        '<img src="/i/icon-whatsapp-32.svg">',
        '<img src="/i/logo.png">',
        '<img src="/wp-content/themes/eco/img/freccia.png">',
        '<img src="/i/1.png" alt="Share on Mastodon">',
        '<img src="/i/1.png" title="Condividi">',
        '<a href="https://s.example/sharer.php?u=a"><span><img src="/i/1.png"></span></a>',
        '<a href="https://s.example/intent/tweet?url=a"><img src="/i/1.png"></a>',
        '<img src="/i/1.png" width="16" srcset="/i/2.png 512w">',
    ],
)
def test_button_is_never_the_picture(item, markup):
    assert item(described(markup)).image_url is None


@pytest.mark.parametrize(
    "markup",
    [
        '<img src="/i/facebook.jpg">',
        '<img src="/i/facebook.png" width="800">',
        '<img src="/i/facebook-multa.png" alt="Facebook">',
        '<img src="/i/nuovo-logo.png">',
        '<img src="/wp-content/themes/eco/timthumb.php?src=/foto/a.png">',
        '<img src="/i/1.png" alt="Share prices fall">',
        '<a href="/sharer.php?u=a">Condividi</a><img src="/i/1.png">',
        '<a href="https://p.example/pin/create/button"><img src="/i/1.png" width="800"></a>',
    ],
)
def test_photo_that_resembles_a_button_is_the_picture(item, markup):
    assert item(described(markup)).image_url


@pytest.mark.parametrize(
    "thumbnail",
    [
        f'<media:thumbnail url="{OTHER}" width="120"/>',
        '<media:content url="https://i.example/a/s72-c/foto.jpg"/>',
        '<enclosure url="https://i.example/foto-150x150.jpg" type="image/jpeg"/>',
        "<image>https://i.example/foto.jpg?w=100</image>",
    ],
)
def test_thumbnail_gives_way_to_a_photo_but_is_better_than_none(item, thumbnail):
    assert item(thumbnail + described(f'<img src="{PHOTO}">')).image_url == PHOTO
    assert item(thumbnail + described("")).image_url in thumbnail


@pytest.mark.parametrize("name", ["foto-1024x683.jpg", "s24/prova/foto.jpg", "foto.jpg?w=1200"])
def test_large_attachment_comes_before_the_text(item, name):
    inside = f'<media:thumbnail url="/{name}"/>' + described(f'<img src="{PHOTO}">')
    assert item(inside).image_url.endswith(name)


def test_small_picture_gives_way_to_its_own_larger_version(item):
    markup = f'<img width="150" src="{OTHER}" srcset="{OTHER} 150w, {PHOTO} 900w">'
    assert item(described(markup)).image_url == PHOTO


@pytest.mark.parametrize(
    "inside",
    [
        f"<foto>{PHOTO}</foto>",
        f'<shop:mainImage src="{PHOTO}"/>',
        f"<thumb>{OTHER}</thumb><fullimage>{PHOTO}</fullimage>",
        f'<images><size url="{OTHER}" width="300"/><size url="{PHOTO}" width="900"/></images>',
    ],
)
def test_picture_is_found_in_an_element_that_the_publisher_made_up(item, inside):
    assert item(f"<title>A</title>{inside}").image_url == PHOTO


@pytest.mark.parametrize(
    "inside", [f"<authorImage>{PHOTO}</authorImage>", "<fotografo>Ansa/Neri</fotografo>"]
)
def test_made_up_element_about_something_else_is_passed_over(item, inside):
    assert item(f"<title>A</title>{inside}").image_url is None


@pytest.mark.parametrize(
    ("name", "times", "is_kept"),
    [("a.jpg", 3, True), ("a.jpg", 4, False), ("logo-a.jpg", 1, True), ("logo-a.jpg", 2, False)],
)
def test_picture_on_many_entries_is_the_sites_logo(rss, entries, name, times, is_kept):
    feed = rss(*[described(f'<img src="/{name}">')] * times, described(f'<img src="{PHOTO}">'))
    *sharing, other = entries(feed)
    assert [bool(entry.image_url) for entry in sharing] == [is_kept] * times
    assert other.image_url == PHOTO


def test_cover_of_a_podcast_is_the_picture_of_every_episode(rss, entries):
    episode = f'<title>A</title><enclosure url="/a.mp3"/><itunes:image href="{PHOTO}"/>'
    feed = rss(*[episode] * 5, channel=f'<itunes:image href="{PHOTO}"/>')
    assert {entry.image_url for entry in entries(feed)} == {PHOTO}
