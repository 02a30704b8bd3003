"""A reader's share of a site's polls, and an unlisted feed's share of new entries."""

from alembic import op

revision = "0019"
down_revision = "0018"

STATEMENTS = [
    # One row for each recent poll of a reader's own feeds. `share` is a hash of reader and site.
    """
    CREATE TABLE share_places (
        id bigint PRIMARY KEY,
        share bigint NOT NULL,
        feed_id bigint,
        until timestamptz NOT NULL,
        -- Nothing was sent, so it is kept for the feed's return.
        is_unused boolean NOT NULL DEFAULT false
    )
    """,
    "CREATE INDEX share_places_share ON share_places (share, until)",
    """
    ALTER TABLE poll_states
        -- The share that the feed waits for, and when it would have been due but for that.
        ADD awaited_share bigint, ADD waiting_since timestamptz,
        -- Its new entries of the last day: pairs of seconds before last_entry_at, and how many.
        ADD intake integer[],
        -- When it last had more new entries than it may store.
        ADD left_out_at timestamptz,
        -- The other host at which its last successful poll ended, after a redirect.
        ADD served_by text
    """,
    "CREATE INDEX poll_states_served_by ON poll_states (served_by) WHERE served_by IS NOT NULL",
    # Since when an entry that is old enough to expire has waited for its feed to be read again.
    "ALTER TABLE entries ADD expiry_paused_at timestamptz",
    "DROP INDEX entries_departed",
    """
    CREATE INDEX entries_departed ON entries (missing_since)
    WHERE missing_since IS NOT NULL AND expiry_paused_at IS NULL
    """,
    """
    CREATE INDEX entries_expiry_paused ON entries (feed_id, expiry_paused_at)
    WHERE expiry_paused_at IS NOT NULL
    """,
    """
    CREATE INDEX poll_states_awaited_share ON poll_states (awaited_share)
    WHERE awaited_share IS NOT NULL
    """,
    # A trigger, as following, listing, importing, moving and merging can each end the wait.
    # The revision makes a poll that is about to join the line decide again.
    """
    CREATE FUNCTION end_wait_for_share() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE poll_states SET revision = revision + 1, awaited_share = NULL, waiting_since = NULL,
            due_at = CASE WHEN waiting_since < due_at THEN waiting_since ELSE due_at END,
            reason = CASE WHEN state <> 'active' OR awaited_share IS NULL THEN reason END
        WHERE feed_id = NEW.id AND (awaited_share IS NOT NULL OR lease IS NOT NULL);
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER no_longer_own AFTER UPDATE ON feeds FOR EACH ROW
    WHEN (OLD.followers = 1 AND NOT OLD.listed AND NOT OLD.admin_follows
          AND (NEW.followers <> 1 OR NEW.listed OR NEW.host <> OLD.host))
    EXECUTE FUNCTION end_wait_for_share()
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
