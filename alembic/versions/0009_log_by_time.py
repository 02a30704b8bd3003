"""An index that finds a day's few newest requests without reading the others."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("CREATE INDEX requests_at ON requests USING brin (at) WITH (autosummarize = on)")
