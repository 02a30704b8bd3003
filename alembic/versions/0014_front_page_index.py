"""An index from which a front page is ranked without reading its entries."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.execute(
        """
        CREATE INDEX entries_grouped ON entries (feed_id, published_at)
        INCLUDE (id, story_id, site_key, grouped_in, link_key, shares_link)
        WHERE story_id IS NOT NULL
        """
    )
    # An index answers alone only for pages that have been vacuumed, and readers want the newest.
    op.execute("ALTER TABLE entries SET (autovacuum_vacuum_insert_scale_factor = 0.02)")
