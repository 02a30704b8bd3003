"""Wrong passwords are counted in memory, and a job that is under way has a lease."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.execute("DROP TABLE sign_in_attempts")
    op.execute(
        """
        UPDATE key_values SET value = '{"pending_until": 0}'
        WHERE name LIKE 'job %' AND value::text = '"pending"'
        """
    )
