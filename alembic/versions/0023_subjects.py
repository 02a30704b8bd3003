"""Stories are grouped into subjects."""

from alembic import op

revision = "0023"
down_revision = "0022"

STATEMENTS = [
    """
    CREATE TABLE story_subjects (
        story_id bigint NOT NULL,
        since bigint NOT NULL,
        until bigint,
        subject_id bigint NOT NULL,
        PRIMARY KEY (story_id, since)
    )
    """,
    "CREATE INDEX story_subjects_present ON story_subjects (subject_id) WHERE until IS NULL",
    # After its three times, a profile gains a mean time, here the first, and a subject, here none.
    """
    UPDATE open_stories SET profile = overlay(
        profile PLACING substring(profile FROM 9 FOR 8) || int8send(0) FROM 25 FOR 0
    )
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
