"""A feed's habits of publishing, and sy:updatePeriod apart from ttl."""

from alembic import op

revision = "0008"
down_revision = "0007"

STATEMENTS = [
    """
    ALTER TABLE poll_states
        ADD entries_today real NOT NULL DEFAULT 0,
        ADD heat real NOT NULL DEFAULT 0,
        ADD at_weekends smallint NOT NULL DEFAULT 0,
        ADD by_hour smallint[]
    """,
    "ALTER TABLE feeds ADD update_period float8 NOT NULL DEFAULT 0",
    # A stored ttl may be either. It is obeyed until the next body tells, even an unchanged one.
    """
    UPDATE poll_states SET body_hash = NULL FROM feeds
    WHERE id = feed_id AND ttl > 0 AND body_hash IS NOT NULL
    """,
    # The children that are watched of a sitemap index are chosen again.
    """
    UPDATE poll_states SET etag = NULL, last_modified = NULL, body_hash = NULL, parts = NULL
    WHERE parts <> '{}'
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
