"""A mute that only excludes hid nearly everything. Of such a mute, the rest is kept."""

import re

from alembic import op
from sqlalchemy import text

from youfeed.entries.search import only_excludes

revision = "0028"
down_revision = "0027"

# Up to the next OR that is not in a phrase.
ALTERNATIVE = re.compile(r'((?:["“”„«][^"“”»]*+["“”»]?+|.)+?)(?: OR |$)')


def mended(query: str) -> str:
    if not only_excludes(query):
        return query
    rest = " OR ".join(part for part in ALTERNATIVE.findall(query) if not only_excludes(part))
    return "" if only_excludes(rest) else rest


def upgrade() -> None:
    connection = op.get_bind()
    change = text("UPDATE mutes SET queries = :kept WHERE user_id = :user")
    for user, queries in connection.execute(text("SELECT user_id, queries FROM mutes")).all():
        if (kept := list(dict.fromkeys(filter(None, map(mended, queries))))) != queries:
            connection.execute(change, {"user": user, "kept": kept})
    op.execute("DELETE FROM mutes WHERE queries = '{}'")
