"""An entry stays with those who could have fetched it, when its feed moves."""

from alembic import op

revision = "0016"
down_revision = "0015"

AUDIENCES = [
    # Those who had followed an address when its feed left it. The address is kept if it was
    # private, for erasure to find.
    """
    CREATE TABLE audiences (
        id bigint NOT NULL,
        user_id text COLLATE "C" NOT NULL,
        private_url text COLLATE "C",
        PRIMARY KEY (user_id, id)
    )
    """,
    "CREATE INDEX audiences_by_id ON audiences (id)",
    "CREATE SEQUENCE audience_ids",
    # Null for an entry that all of its feed's followers may see.
    "ALTER TABLE entries ADD audience bigint",
    "CREATE INDEX entries_restricted ON entries (audience) WHERE audience IS NOT NULL",
    # Lists, counts and the front page go on being answered from these alone.
    "DROP INDEX entries_by_feed, entries_by_arrival, entries_grouped",
    """
    CREATE INDEX entries_by_feed ON entries (feed_id, published_at, id)
    INCLUDE (link_key, shares_link, audience)
    """,
    """
    CREATE INDEX entries_by_arrival ON entries (feed_id, id)
    INCLUDE (published_at, added_in, link_key, shares_link, audience)
    """,
    """
    CREATE INDEX entries_grouped ON entries (feed_id, published_at)
    INCLUDE (id, story_id, site_key, grouped_in, link_key, shares_link, audience)
    WHERE story_id IS NOT NULL
    """,
    # A watermark does not cover a copy that its user may not see.
    """
    CREATE OR REPLACE FUNCTION keep_read() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF EXISTS (SELECT FROM entries WHERE link_key = OLD.link_key AND shares_link = false) THEN
            WITH copies AS MATERIALIZED (
                SELECT id, feed_id, audience, true AS stays FROM entries
                WHERE link_key = OLD.link_key AND shares_link = false
                UNION ALL SELECT OLD.id, OLD.feed_id, OLD.audience, TG_OP = 'UPDATE'
            ), covered AS MATERIALIZED (
                SELECT user_id, id FROM copies JOIN watermarks w USING (feed_id)
                WHERE id <= read_to AND id <> ALL(spared) AND (
                    audience IS NULL
                    OR audience IN (SELECT a.id FROM audiences a WHERE a.user_id = w.user_id)
                )
            )
            INSERT INTO marks (user_id, article, entry_id, marked_at, is_read)
            SELECT user_id, OLD.link_key, id, OLD.first_seen_at, true FROM (
                SELECT user_id, id FROM copies JOIN subscriptions USING (feed_id)
                WHERE stays AND user_id IN (SELECT user_id FROM covered)
                EXCEPT TABLE covered
            ) AS uncovered
            ON CONFLICT DO NOTHING;
        END IF;
        RETURN NULL;
    END $$
    """,
]

ARRIVALS = [
    # Who had the entry under this id, and since which number of the change log.
    "ALTER TABLE old_entry_ids ADD audience bigint, ADD added_as bigint",
    # When a merge last brought this user entries that were stored earlier.
    "ALTER TABLE subscriptions ADD merged_at timestamptz",
    # No earlier than the row's commit. The rows that are there have been visible for long.
    "ALTER TABLE changes ADD numbered_at timestamptz DEFAULT '-infinity'",
    "ALTER TABLE changes ALTER numbered_at DROP DEFAULT",
    # The first release did not note when a feed was followed.
    """
    UPDATE subscriptions s SET followed_at = since FROM (
        SELECT id, least(created_at, (SELECT min(first_seen_at) FROM entries WHERE feed_id = f.id))
        FROM feeds f WHERE id IN (SELECT feed_id FROM subscriptions WHERE followed_at = 'epoch')
    ) AS known (id, since)
    WHERE s.feed_id = known.id AND followed_at = 'epoch'
    """,
]


def upgrade() -> None:
    for statement in (*AUDIENCES, *ARRIVALS):
        op.execute(statement)
