"""A feed's warnings, and when its newest entry was published."""

from alembic import op

revision = "0026"
down_revision = "0025"

_STATEMENTS = (
    "DROP VIEW feed_states",
    "ALTER TABLE poll_states RENAME last_entry_at TO last_stored_at",
    """
    ALTER TABLE poll_states ADD last_entry_at timestamptz,
        ADD longest_gap integer NOT NULL DEFAULT 0, ADD warnings text[] NOT NULL DEFAULT '{}',
        ADD new_url text, ADD new_title text, ADD changed_hands_at timestamptz,
        ADD is_vouched_for boolean NOT NULL DEFAULT false
    """,
    # Each feed's next poll tells from these two whether it is frozen.
    """
    UPDATE poll_states p SET (last_entry_at, longest_gap) = (
        SELECT max(published_at),
               coalesce(extract(epoch FROM max(gap) FILTER (WHERE gap <= '400 days')), 0)
        FROM (
            SELECT published_at, lag(published_at) OVER (ORDER BY published_at DESC) - published_at
            FROM entries WHERE feed_id = p.feed_id AND audience IS NULL
            ORDER BY published_at DESC LIMIT 100
        ) AS latest (published_at, gap)
    ) WHERE EXISTS (SELECT FROM entries WHERE feed_id = p.feed_id)
    """,
    """
    UPDATE poll_states SET warnings = '{moved}' WHERE last_success_at IS NOT NULL
       AND (cause IN ('not_found', 'gone') OR cause = 'not_a_feed' AND reason ~ 'a web page')
    """,
    "CREATE INDEX poll_states_warned ON poll_states (feed_id) WHERE cardinality(warnings) > 0",
    "DROP TRIGGER state_changed ON poll_states",
    """
    CREATE TRIGGER state_changed
    AFTER UPDATE OF state, is_followed, hold_reason, warnings ON poll_states FOR EACH ROW
    WHEN (OLD.state <> NEW.state OR OLD.is_followed <> NEW.is_followed
          OR OLD.hold_reason IS DISTINCT FROM NEW.hold_reason OR OLD.warnings <> NEW.warnings)
    EXECUTE FUNCTION record_feed_change()
    """,
    """
    CREATE VIEW feed_states AS
    SELECT p.feed_id AS id, f.url, f.host, f.kind, coalesce(f.own_title, f.title) AS title,
           f.site_url, f.followers, f.created_at,
           p.is_followed, p.last_status, p.last_polled_at, p.last_success_at, p.last_entry_at,
           p.next_poll_at, p.due_at, p.held_until, p.state AS own_state, p.crawl_delay,
           round(coalesce(f.own_interval, p.interval_seconds))::bigint AS interval_seconds,
           CASE WHEN NOT p.is_followed THEN 'unfollowed'
                WHEN NOT h.applies THEN p.state
                WHEN p.held_until >= '9000-01-01 00:00+00' THEN 'blocked'
                ELSE 'backoff' END AS state,
           CASE WHEN NOT p.is_followed THEN NULL
                WHEN h.applies THEN p.hold_cause ELSE p.cause END AS cause,
           CASE WHEN NOT p.is_followed THEN 'Nobody follows it.'
                WHEN h.applies THEN p.hold_reason ELSE p.reason END AS reason,
           f.description, f.language, coalesce(f.icon_url, f.page_icon_url) AS icon_url, f.listed,
           f.search_text, f.sections, p.warnings, p.new_url, p.new_title
    FROM poll_states p LEFT JOIN feeds f ON f.id = p.feed_id,
    LATERAL (
        SELECT coalesce(p.held_until > now(), false)
               AND (p.hold_cause = 'opted_out' OR p.due_at IS NOT NULL) AS applies
    ) h
    """,
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
