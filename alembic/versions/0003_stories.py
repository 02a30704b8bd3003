"""Stories."""

from alembic import op

revision = "0003"
down_revision = "0002"

STATEMENTS = [
    # A story is the entries that bear its id. It has no row, so it cannot be left empty.
    # site_key tells sources apart, and grouped_in is the grouper's revision that took the entry.
    "ALTER TABLE entries ADD story_id bigint, ADD site_key bigint, ADD grouped_in bigint",
    "CREATE INDEX entries_by_story ON entries (story_id) WHERE story_id IS NOT NULL",
    # story_id follows later merges, so an old id is always one step from its story.
    """
    CREATE TABLE story_merges (
        old_id bigint PRIMARY KEY,
        story_id bigint NOT NULL,
        revision bigint NOT NULL,
        entry_ids bigint[] NOT NULL
    )
    """,
    "CREATE INDEX story_merges_story ON story_merges (story_id)",
    "CREATE INDEX story_merges_revision ON story_merges (revision)",
    # These two are the grouper's state.
    """
    CREATE TABLE open_stories (id bigint PRIMARY KEY, profile bytea NOT NULL)
    WITH (fillfactor = 80)
    """,
    "CREATE TABLE grouper (revision bigint NOT NULL, next_story_id bigint NOT NULL)",
    "INSERT INTO grouper VALUES (0, 1)",
    "INSERT INTO consumers SELECT 'stories', coalesce(max(number), 0) + 1, 0 FROM changes",
    """
    ALTER TABLE changes DROP CONSTRAINT changes_kind_check,
        ADD CHECK (kind IN ('added', 'edited', 'grouped', 'deleted', 'feed_changed'))
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
