"""Invitations, and feeds of one's own."""

from alembic import op

revision = "0027"
down_revision = "0026"

_STATEMENTS = (
    """
    CREATE TABLE invitations (
        user_id text COLLATE "C" PRIMARY KEY,
        secret_hash bytea NOT NULL UNIQUE,
        expires_at timestamptz NOT NULL
    )
    """,
    """
    CREATE TABLE outfeeds (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        user_id text COLLATE "C" NOT NULL,
        secret text COLLATE "C" NOT NULL UNIQUE,
        title text,
        folder text,
        q text
    )
    """,
    "CREATE INDEX outfeeds_by_user ON outfeeds (user_id)",
    """
    CREATE TABLE outfeed_entries (
        outfeed_id bigint NOT NULL REFERENCES outfeeds ON DELETE CASCADE,
        entry_id bigint NOT NULL,
        story_id bigint,
        item_id bigint NOT NULL,
        told_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (outfeed_id, entry_id)
    )
    """,
    "CREATE INDEX outfeed_entries_story ON outfeed_entries (outfeed_id, story_id)",
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
