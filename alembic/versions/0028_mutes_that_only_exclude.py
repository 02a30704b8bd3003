"""Mutes_that_only_exclude."""

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    pass
