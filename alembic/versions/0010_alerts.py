"""Webhooks, alerts, and the messages that wait to be delivered."""

from alembic import op

revision = "0010"
down_revision = "0009"

# made_in is drawn from the ids of `changes`, so an entry is newer if its added_in is greater.
STATEMENTS = [
    # number and offset are its cursor in the change log.
    """
    CREATE TABLE webhooks (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        url text NOT NULL,
        events text[] NOT NULL,
        secret text NOT NULL,
        made_in bigint NOT NULL,
        number bigint NOT NULL,
        "offset" integer NOT NULL,
        failures integer NOT NULL DEFAULT 0,
        retry_at timestamptz,
        last_error text,
        last_error_at timestamptz,
        last_delivered_at timestamptz
    ) WITH (fillfactor = 50)
    """,
    """
    CREATE TABLE alerts (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        made_in bigint NOT NULL,
        user_id text COLLATE "C" NOT NULL,
        q text NOT NULL,
        folder text
    )
    """,
    "CREATE INDEX alerts_by_user ON alerts (user_id, id)",
    # The index of the queries: an entry that matches has both stems of one of the alert's rows.
    """
    CREATE TABLE alert_keys (
        alert_id bigint NOT NULL REFERENCES alerts ON DELETE CASCADE,
        user_id text COLLATE "C" NOT NULL,
        stem text COLLATE "C" NOT NULL,
        other_stem text COLLATE "C" NOT NULL
    )
    """,
    "CREATE INDEX alert_keys_stem ON alert_keys (stem, user_id) INCLUDE (other_stem, alert_id)",
    "CREATE INDEX alert_keys_alert ON alert_keys (alert_id)",
    # So that the followers of a new entry's feed are read from the index alone.
    "DROP INDEX subscriptions_feed",
    "CREATE INDEX subscriptions_feed ON subscriptions (feed_id, user_id)",
    # story_id is the one that the entry had then.
    """
    CREATE TABLE firings (
        alert_id bigint NOT NULL REFERENCES alerts ON DELETE CASCADE,
        article bigint NOT NULL,
        story_id bigint,
        entry_id bigint NOT NULL,
        fired_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (alert_id, article)
    )
    """,
    "CREATE INDEX firings_story ON firings (alert_id, story_id) WHERE story_id IS NOT NULL",
    "CREATE INDEX firings_time ON firings (fired_at)",
    # An alert's message goes with its alert or its entry. `since` is when what it tells happened.
    """
    CREATE TABLE outbox (
        webhook_id bigint NOT NULL REFERENCES webhooks ON DELETE CASCADE,
        id bigint GENERATED ALWAYS AS IDENTITY,
        key uuid NOT NULL DEFAULT gen_random_uuid(),
        since timestamptz NOT NULL,
        alert_id bigint REFERENCES alerts ON DELETE CASCADE,
        entry_id bigint REFERENCES entries ON DELETE CASCADE,
        event text NOT NULL,
        body text NOT NULL,
        PRIMARY KEY (webhook_id, id)
    )
    """,
    "CREATE INDEX outbox_alert ON outbox (alert_id) WHERE alert_id IS NOT NULL",
    "CREATE INDEX outbox_entry ON outbox (entry_id) WHERE entry_id IS NOT NULL",
    "INSERT INTO consumers SELECT 'alerts', coalesce(max(number), 0) + 1, 0 FROM changes",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
