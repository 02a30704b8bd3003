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
