"""Hubs that confirm a subscription and then do not push."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute(
        """
        ALTER TABLE websub ADD lease_until timestamptz,
            -- A poll has found entries that no push brought, and no push has brought any since.
            ADD is_silent boolean NOT NULL DEFAULT false
        """
    )
