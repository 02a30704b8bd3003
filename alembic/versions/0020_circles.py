"""Stories are grouped by circles of trust, and consumers get a slow lane for readers' feeds."""

from alembic import op

revision = "0020"
down_revision = "0019"

STATEMENTS = [
    "ALTER TABLE open_stories ADD circle bigint",
    # An open story belongs to the most trusted circle among its entries.
    """
    UPDATE open_stories s SET circle = (
        SELECT min(CASE
            WHEN f.listed THEN 0
            WHEN EXISTS (SELECT FROM subscriptions WHERE feed_id = f.id AND user_id = 'admin')
                THEN 1
            WHEN f.followers > 1 THEN 2
            ELSE 3 + coalesce((
                SELECT ('x' || encode(sha256(convert_to(user_id, 'UTF8')), 'hex'))::bit(60)::bigint
                FROM subscriptions WHERE feed_id = f.id LIMIT 1
            ), 2 * f.id + 1)
        END)
        FROM entries e JOIN feeds f ON f.id = e.feed_id WHERE e.story_id = s.id
    )
    """,
    "DELETE FROM open_stories WHERE circle IS NULL",
    "ALTER TABLE open_stories ALTER circle SET NOT NULL",
    # The circle in which an entry was grouped, with 3 for that of any one reader.
    "ALTER TABLE entries ADD circle smallint",
    "CREATE INDEX entries_unlisted ON entries (feed_id, circle, first_seen_at) WHERE circle > 0",
    # The entries that a consumer has read in the log and has yet to work on. number is where its
    # cursor stood then. No foreign key: a deleted entry is passed over when its turn comes.
    """
    CREATE TABLE slow_lane (
        consumer text COLLATE "C" NOT NULL,
        added_in bigint NOT NULL,
        entry_id bigint NOT NULL,
        lane bigint NOT NULL,
        turn bigint NOT NULL,
        number bigint NOT NULL,
        at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (consumer, added_in, entry_id)
    )
    """,
    "CREATE INDEX slow_lane_turns ON slow_lane (consumer, turn, lane)",
    "CREATE INDEX slow_lane_ends ON slow_lane (consumer, lane, turn)",
    """
    CREATE OR REPLACE FUNCTION awaits_alerts(added_in bigint) RETURNS boolean
    LANGUAGE sql STABLE AS $$
        SELECT EXISTS (
            SELECT FROM changes c JOIN consumers matcher ON matcher.name = 'alerts'
            WHERE c.id = $1 AND (c.number IS NULL OR c.number >= matcher.number)
        ) OR EXISTS (SELECT FROM slow_lane s WHERE consumer = 'alerts' AND s.added_in = $1)
    $$
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
