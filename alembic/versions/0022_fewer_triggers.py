"""Plain code notes a feed's new hub and whether `admin` follows it, as each has one writer."""

from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.execute("DROP TRIGGER hub_changed ON feeds")
    op.execute("DROP TRIGGER admin_followed ON subscriptions")
    op.execute("DROP TRIGGER admin_unfollowed ON subscriptions")
    op.execute("DROP FUNCTION review_websub, note_admin_follows")
