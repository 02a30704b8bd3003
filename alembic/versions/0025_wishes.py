"""What publishers ask of their content, and since when a feed has been stopped."""

from alembic import op

revision = "0025"
down_revision = "0024"

_IS_STOPPED = """(
    NOT {0}is_followed OR {0}state IN ('disallowed', 'blocked', 'gone')
    OR ({0}held_until >= '9000-01-01 00:00+00') IS TRUE
)"""

_STATEMENTS = (
    """
    CREATE TABLE wishes (
        host text COLLATE "C" NOT NULL,
        subdomains boolean NOT NULL,
        by_webmaster boolean NOT NULL,
        kind text NOT NULL,
        length integer,
        PRIMARY KEY (host, by_webmaster, kind)
    )
    """,
    "INSERT INTO wishes SELECT host, true, false, 'block' FROM holds WHERE cause = 'opted_out'",
    """
    INSERT INTO wishes SELECT host, true, false, 'purge' FROM wishes WHERE (
        SELECT action FROM operator_actions a
        WHERE a.host = wishes.host AND action IN ('purge', 'unblock') ORDER BY id DESC LIMIT 1
    ) = 'purge'
    """,
    """
    CREATE TABLE purge_sightings (
        feed_id bigint NOT NULL REFERENCES feeds ON DELETE CASCADE,
        host text COLLATE "C" NOT NULL,
        PRIMARY KEY (feed_id, host)
    )
    """,
    """
    ALTER TABLE feeds ADD signals text[] NOT NULL DEFAULT '{}',
        ADD listed_by_name boolean NOT NULL DEFAULT false, ADD publisher text COLLATE "C"
    """,
    """
    UPDATE feeds SET listed_by_name = true WHERE listed AND id IN (
        SELECT feed_id FROM operator_actions WHERE action = 'set' AND detail LIKE '%listed: True'
    )
    """,
    "CREATE INDEX feeds_publisher ON feeds (reverse('.' || publisher)) WHERE publisher IS NOT NULL",
    "ALTER TABLE poll_states ADD stopped_at timestamptz",
    f"UPDATE poll_states SET stopped_at = now() WHERE {_IS_STOPPED.format('')}",
    "CREATE INDEX poll_states_stopped ON poll_states (stopped_at) WHERE stopped_at IS NOT NULL",
    """
CREATE FUNCTION note_stop() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.stopped_at := CASE WHEN OLD.stopped_at IS NULL THEN now() END;
    RETURN NEW;
END $$
    """,
    f"""
    CREATE TRIGGER stopped BEFORE UPDATE OF is_followed, state, held_until ON poll_states
    FOR EACH ROW WHEN ((OLD.stopped_at IS NULL) = {_IS_STOPPED.format("NEW.")})
    EXECUTE FUNCTION note_stop()
    """,
)


def upgrade() -> None:
    for statement in _STATEMENTS:
        op.execute(statement)
