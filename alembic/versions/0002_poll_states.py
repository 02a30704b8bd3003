"""A narrow row for what polls rewrite, a change log with consumers, and plain table names."""

from alembic import op

revision = "0002"
down_revision = "0001"

_MOVED = """
    lease, lease_until, revision, due_at, queued_until, held_until, hold_cause, hold_reason,
    interval_seconds, interval_basis, crawl_delay, watched, paced_at, state, cause, reason,
    failures, refusals, throttled_since, etag, last_modified, body_hash, read_whole_at, parts,
    moving_to, move_sightings, images_until, polls, last_status, last_polled_at, last_success_at,
    last_entry_at
"""

POLL_STATES = [
    "DROP VIEW feed_states",
    "DROP TRIGGER feed_changed ON feeds",
    "DROP TRIGGER hub_changed ON feeds",
    """
    CREATE TABLE poll_states (
        feed_id bigint NOT NULL,
        lease bigint,
        lease_until timestamptz,

        -- due_at is the plan, and null for a stopped feed. queued_until is a place in a queue.
        due_at timestamptz,
        queued_until timestamptz,
        next_poll_at timestamptz GENERATED ALWAYS AS (
            CASE WHEN is_followed AND due_at IS NOT NULL
                  AND (held_until IS NULL OR held_until < '9000-01-01 00:00+00')
                 THEN greatest(due_at, queued_until, held_until) END
        ) STORED,
        interval_seconds float8,
        crawl_delay float8,
        entries_seen float8 NOT NULL DEFAULT 0,
        watched float8 NOT NULL DEFAULT 0,
        paced_at timestamptz,
        last_polled_at timestamptz,
        last_success_at timestamptz,
        last_entry_at timestamptz,
        images_until timestamptz,
        body_hash bigint,
        read_whole_at timestamptz,
        throttled_since timestamptz,

        -- Raised by every write that a poll's decision depends on. A commit names the revision
        -- that it was decided on, and so cannot undo what it has not seen.
        revision integer NOT NULL DEFAULT 0,
        polls integer NOT NULL DEFAULT 0,
        failures integer NOT NULL DEFAULT 0,
        refusals integer NOT NULL DEFAULT 0,
        move_sightings integer NOT NULL DEFAULT 0,
        last_status smallint,
        is_followed boolean NOT NULL,
        state text NOT NULL DEFAULT 'active',
        cause text,
        reason text,
        interval_basis text,
        etag text,
        last_modified text,
        parts jsonb,
        moving_to text,

        -- A copy of the hold on the feed's host, so that neither claims nor listings need a join.
        held_until timestamptz,
        hold_cause text,
        hold_reason text
    ) WITH (fillfactor = 80)
    """,
    f"""
    INSERT INTO poll_states (feed_id, is_followed, entries_seen, {_MOVED})
    SELECT id, followers > 0, stories, {_MOVED} FROM feeds ORDER BY id
    """,
    """
    ALTER TABLE poll_states ADD PRIMARY KEY (feed_id),
        ADD FOREIGN KEY (feed_id) REFERENCES feeds ON DELETE CASCADE
    """,
    "CREATE INDEX poll_states_next ON poll_states (next_poll_at) WHERE next_poll_at IS NOT NULL",
    "CREATE INDEX poll_states_held ON poll_states (held_until) WHERE held_until IS NOT NULL",
    "CREATE INDEX poll_states_troubled ON poll_states (feed_id) WHERE state <> 'active'",
    """
    CREATE INDEX poll_states_waiting ON poll_states (due_at)
    WHERE queued_until IS NOT NULL OR polls = 0
    """,
    # An import gave a new feed its user's own title and site, for every later follower to see.
    "ALTER TABLE subscriptions ADD site_url text",
    """
    UPDATE subscriptions s SET site_url = f.site_url FROM feeds f
    WHERE f.id = s.feed_id AND f.last_success_at IS NULL AND f.site_url IS NOT NULL
      AND s.title IS NOT DISTINCT FROM f.title
    """,
    """
    UPDATE feeds f SET title = NULL, site_url = NULL
    WHERE last_success_at IS NULL AND coalesce(title, site_url) IS NOT NULL AND EXISTS (
        SELECT FROM subscriptions s WHERE feed_id = f.id AND s.title IS NOT DISTINCT FROM f.title
    )
    """,
    "ALTER TABLE feeds RESET (fillfactor), DROP next_poll_at, DROP stories, "
    + ", ".join(f"DROP {column.strip()}" for column in _MOVED.split(",")),
    # With a left join, a query that asks only for states never reads the feeds.
    """
    CREATE VIEW feed_states AS
    SELECT p.feed_id AS id, f.url, f.host, f.kind, f.title, f.site_url, f.followers, f.created_at,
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
                WHEN h.applies THEN p.hold_reason ELSE p.reason END AS reason
    FROM poll_states p LEFT JOIN feeds f ON f.id = p.feed_id,
    LATERAL (
        SELECT coalesce(p.held_until > now(), false)
               AND (p.hold_cause = 'opted_out' OR p.due_at IS NOT NULL) AS applies
    ) h
    """,
    """
    CREATE TRIGGER hub_changed AFTER UPDATE OF hub_url, topic_url ON feeds FOR EACH ROW
    WHEN ((OLD.hub_url, OLD.topic_url) IS DISTINCT FROM (NEW.hub_url, NEW.topic_url))
    EXECUTE FUNCTION review_websub()
    """,
    """
    CREATE FUNCTION review_websub_of_state() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE websub SET due_at = now() FROM feeds
        WHERE feed_id = NEW.feed_id AND id = NEW.feed_id AND feeds.hub_url IS NOT NULL;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER started_or_stopped
    AFTER UPDATE OF is_followed, due_at, held_until ON poll_states FOR EACH ROW
    WHEN ((OLD.next_poll_at IS NULL) <> (NEW.next_poll_at IS NULL))
    EXECUTE FUNCTION review_websub_of_state()
    """,
]

CHANGES = [
    "ALTER TABLE changes DROP CONSTRAINT changes_kind_check",
    # The old rows do not tell a new entry from an edited one. No consumer starts that far back.
    """
    UPDATE changes SET kind = CASE kind WHEN 'entries' THEN 'added' ELSE 'feed_changed' END
    WHERE kind <> 'deleted'
    """,
    """
    ALTER TABLE changes ADD at timestamptz NOT NULL DEFAULT now(),
        ADD CHECK (kind IN ('added', 'edited', 'deleted', 'feed_changed'))
    """,
    # The row of changes that told of the entry first; 0 is before all of them.
    "ALTER TABLE entries ADD added_in bigint NOT NULL DEFAULT 0",
    """
    CREATE TABLE consumers (
        name text COLLATE "C" PRIMARY KEY,
        number bigint NOT NULL,
        "offset" integer NOT NULL
    ) WITH (fillfactor = 50)
    """,
    "DROP FUNCTION note_feed_change",
    """
    CREATE FUNCTION record_feed_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO changes (kind, ids) VALUES ('feed_changed', ARRAY[NEW.feed_id]);
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER state_changed
    AFTER UPDATE OF state, is_followed, hold_reason ON poll_states FOR EACH ROW
    WHEN (OLD.state <> NEW.state OR OLD.is_followed <> NEW.is_followed
          OR OLD.hold_reason IS DISTINCT FROM NEW.hold_reason)
    EXECUTE FUNCTION record_feed_change()
    """,
]

NAMES = [
    "ALTER TABLE notes RENAME TO key_values",
    "ALTER INDEX notes_pkey RENAME TO key_values_pkey",
    "ALTER TABLE tallies RENAME TO counters",
    "ALTER INDEX tallies_pkey RENAME TO counters_pkey",
    "ALTER TABLE turns RENAME TO slots",
    "ALTER INDEX turns_pkey RENAME TO slots_pkey",
    "ALTER TABLE slots RENAME lane TO slot",
]


def upgrade() -> None:
    for statement in (*POLL_STATES, *CHANGES, *NAMES):
        op.execute(statement)
