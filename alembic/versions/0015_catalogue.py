"""Only the operator lists a feed, and the request log says on whose behalf a request was sent."""

import re
from urllib.parse import unquote, urlsplit

from alembic import op
from sqlalchemy import text

revision = "0015"
down_revision = "0014"

# A copy of `urls.looks_secret` as it is in this release, since a migration must never change.
SECRET_NAME = re.compile(
    r"token|secret|passw|signature|credential|session|authoriz"
    r"|(?:key|auth|pass|pwd|hash|jwt|(?<![a-z])(?:sig|sid|access))(?![a-z])",
    re.IGNORECASE,
)
SECRET_FOLDER = re.compile(r"(?:\w+[_-])?(?:token|secret|auth|(?:api)?key|jwt)s?", re.IGNORECASE)
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
PUBLIC_IDS = ("channel_id", "playlist_id", "channel")


def is_random(value: str) -> bool:
    for word in re.findall(r"[A-Za-z0-9]{10,}", value):
        numbers, humps = (len(re.findall(run, word)) for run in ("[0-9]+", "[a-z][A-Z]"))
        if numbers > (1 if len(word) >= 16 else 2) or numbers + humps > max(3, len(word) / 6):
            return True
    return bool(UUID.search(value))


def looks_secret(url: str) -> bool:
    parts = urlsplit(url)
    segments = unquote(parts.path).split("/")
    for folder, segment in zip(["", *segments], segments, strict=False):
        is_suspect = is_random(segment) or bool(SECRET_FOLDER.fullmatch(folder))
        if segment and folder not in PUBLIC_IDS and is_suspect:
            return True
    for parameter in parts.query.split("&"):
        name, value = parameter.split("=", 1) if "=" in parameter else ("", parameter)
        names = [name, *re.findall(r"[?&]([^=&?]*)=", unquote(value))]
        is_suspect = is_random(unquote(value)) or any(map(SECRET_NAME.search, names))
        if value and name not in PUBLIC_IDS and is_suspect:
            return True
    return False


CATALOGUE = [
    """
    ALTER TABLE feeds ALTER listed DROP EXPRESSION, ALTER listed SET DEFAULT false,
        -- The operator has unlisted it, so it is not suggested, nor listed unless they say so.
        ADD kept_out boolean NOT NULL DEFAULT false
    """,
    "UPDATE feeds SET kept_out = true WHERE NOT own_listed",
    # These keep `is_discovered`, which makes an unlisted feed a suggestion.
    """
    UPDATE feeds SET listed = false
    WHERE listed AND own_listed IS NULL AND NOT (is_offered OR admin_follows)
    """,
    # Any page counted until now, a members' page too.
    "DELETE FROM discovered_urls",
]

# What an address has in common with its usual redirects: to https, to www, to a last slash.
SPELLING = r"""coalesce(
    substring({0} FROM '[?](.{{12,}})'), rtrim(regexp_replace({0}, '^[a-z]+://(www\.)?', ''), '/')
) COLLATE "C" """
PLAIN_URL = "regexp_replace(f.url, '^([a-z]+://)[^/]*@', '\\1')"

LOG = [
    # The feed's or the typed address that led to this request, if that is another than its own.
    'ALTER TABLE requests ADD for_url text COLLATE "C"',
    f"""
    UPDATE requests r SET for_url = own.url FROM (
        SELECT {PLAIN_URL} AS url FROM feeds f WHERE NOT listed
        UNION SELECT url FROM typed_addresses
    ) AS own
    WHERE {SPELLING.format("r.url")} = {SPELLING.format("own.url")}
      AND r.url COLLATE "C" <> own.url
    """,
    f"""
    UPDATE requests r SET for_url = {PLAIN_URL} FROM entries e JOIN feeds f ON f.id = e.feed_id
    WHERE r.purpose = 'image' AND e.image_looked_up AND NOT f.listed
      AND r.url COLLATE "C" = e.url COLLATE "C"
    """,
    "CREATE INDEX requests_for_url ON requests (for_url) WHERE for_url IS NOT NULL",
]


def upgrade() -> None:
    connection = op.get_bind()
    for statement in CATALOGUE:
        op.execute(statement)
    unreviewed = connection.execute(
        text("SELECT id, url FROM feeds WHERE listed AND own_listed IS NULL")
    )
    connection.execute(
        text("UPDATE feeds SET listed = false WHERE id = ANY(CAST(:ids AS bigint[]))"),
        {"ids": [feed_id for feed_id, url in unreviewed if looks_secret(url)]},
    )
    op.execute("ALTER TABLE feeds DROP own_listed, DROP is_offered")
    for statement in LOG:
        op.execute(statement)
