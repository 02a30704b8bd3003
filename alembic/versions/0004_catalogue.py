"""The catalogue, more of what feeds say, takedowns, erasure, and keys."""

from alembic import op

revision = "0004"
down_revision = "0003"

CATALOGUE = [
    # Without case and accents, as far as PostgreSQL can do it without an extension.
    r"""
    CREATE FUNCTION folded(text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN octet_length($1) = length($1) THEN lower($1) ELSE replace(translate(
        lower(regexp_replace(normalize($1, NFKD), '[\u0300-\u036f]', '', 'g')),
        '’‘ØøŁłĐđıς', $$''oollddiσ$$
    ), 'ß', 'ss') END
    """,
    """
    ALTER TABLE feeds ADD description text, ADD language text, ADD icon_url text,
        ADD page_icon_url text, ADD own_title text,
        -- The three reasons for being listed, and the operator's word, which overrules them.
        ADD is_discovered boolean NOT NULL DEFAULT false,
        ADD is_offered boolean NOT NULL DEFAULT false,
        ADD admin_follows boolean NOT NULL DEFAULT false,
        ADD own_listed boolean
    """,
    """
    UPDATE feeds SET admin_follows = true
    WHERE id IN (SELECT feed_id FROM subscriptions WHERE user_id = 'admin')
    """,
    # Only `import --no-follow` made a feed that nobody has ever followed. Losing its last
    # follower would have left a row in the change log.
    """
    UPDATE feeds SET is_offered = true FROM poll_states
    WHERE feed_id = id AND followers = 0 AND last_polled_at IS NULL AND NOT EXISTS (
        SELECT FROM (SELECT unnest(ids) FROM changes WHERE kind = 'feed_changed') AS told (id)
        WHERE told.id = feeds.id
    )
    """,
    """
    ALTER TABLE feeds ADD listed boolean NOT NULL GENERATED ALWAYS AS (
        strpos(split_part(url, '/', 3), '@') = 0 AND coalesce(
            own_listed, is_discovered OR (is_offered OR admin_follows) AND strpos(url, '?') = 0
        )
    ) STORED,
    -- Cut short to fit a row of the index.
    ADD search_text text COLLATE "C" GENERATED ALWAYS AS (left(folded(
        coalesce(own_title, title, '') || ' ' || host COLLATE "default"
        || CASE WHEN split_part(site_url, '/', 3) <> host
                THEN ' ' || split_part(site_url, '/', 3) ELSE '' END
    ), 600)) STORED
    """,
    """
    CREATE INDEX feeds_catalogue ON feeds ((-followers), id) INCLUDE (followers, search_text)
    WHERE listed
    """,
    """
    CREATE FUNCTION note_admin_follows() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE feeds SET admin_follows = TG_OP = 'INSERT'
        WHERE id = coalesce(NEW.feed_id, OLD.feed_id);
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER admin_followed AFTER INSERT ON subscriptions FOR EACH ROW
    WHEN (NEW.user_id = 'admin') EXECUTE FUNCTION note_admin_follows()
    """,
    """
    CREATE TRIGGER admin_unfollowed AFTER DELETE ON subscriptions FOR EACH ROW
    WHEN (OLD.user_id = 'admin') EXECUTE FUNCTION note_admin_follows()
    """,
    # Discovery follows nothing, so it may know an address long before that is a feed of ours.
    """
    CREATE TABLE discovered_urls (
        url text COLLATE "C" PRIMARY KEY,
        icon_url text,
        found_at timestamptz NOT NULL DEFAULT now()
    )
    """,
    """
    CREATE OR REPLACE VIEW feed_states AS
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
           f.description, f.language, coalesce(f.icon_url, f.page_icon_url) AS icon_url, f.listed
    FROM poll_states p LEFT JOIN feeds f ON f.id = p.feed_id,
    LATERAL (
        SELECT coalesce(p.held_until > now(), false)
               AND (p.hold_cause = 'opted_out' OR p.due_at IS NOT NULL) AS applies
    ) h
    """,
]

DETAILS = [
    # details_key is the hash of categories and enclosures. It is null, and so is backlog, until
    # an entry that is older than these columns has been read again.
    """
    ALTER TABLE entries ADD details_key bigint, ADD edited_at timestamptz, ADD backlog boolean,
        ADD categories text[], ADD enclosures jsonb
    """,
    # A feed that sends the same body again must be read once more. Its validators stay.
    "UPDATE poll_states SET body_hash = NULL WHERE body_hash IS NOT NULL",
]

TAKEDOWNS = [
    """
    CREATE TABLE takedowns (
        page_key bigint PRIMARY KEY,
        url text NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now()
    )
    """,
    # The feeds that have listed the article, and what else they knew it by.
    """
    CREATE TABLE takedown_sightings (
        page_key bigint NOT NULL REFERENCES takedowns ON DELETE CASCADE,
        feed_id bigint NOT NULL,
        guid_key bigint,
        title_key bigint,
        dated_at timestamptz,
        PRIMARY KEY (page_key, feed_id)
    )
    """,
    "CREATE INDEX takedown_sightings_feed ON takedown_sightings (feed_id)",
]

ERASURE = [
    # No foreign key: the id may be an old one, or that of a feed that has been erased.
    """
    CREATE TABLE former_subscriptions (
        user_id text COLLATE "C",
        feed_id bigint,
        PRIMARY KEY (user_id, feed_id)
    )
    """,
    """
    CREATE FUNCTION note_former_subscriptions() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO former_subscriptions SELECT user_id, feed_id FROM ended
        WHERE (SELECT NOT listed FROM feeds WHERE id = feed_id) ON CONFLICT DO NOTHING;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER unfollowed AFTER DELETE ON subscriptions REFERENCING OLD TABLE AS ended
    EXECUTE FUNCTION note_former_subscriptions()
    """,
    """
    CREATE TABLE typed_addresses (
        id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
        user_id text COLLATE "C" NOT NULL,
        url text COLLATE "C" NOT NULL,
        typed_at timestamptz NOT NULL DEFAULT now(),
        is_over boolean NOT NULL DEFAULT false
    )
    """,
    "CREATE INDEX typed_addresses_user ON typed_addresses (user_id)",
    # The hash of the name of the user whose value it is.
    "ALTER TABLE key_values ADD owner bigint",
    "CREATE INDEX key_values_owner ON key_values (owner) WHERE owner IS NOT NULL",
]

KEYS = [
    """
    CREATE TABLE api_keys (
        name text COLLATE "C" PRIMARY KEY,
        scope text NOT NULL,
        hash bytea NOT NULL UNIQUE,
        created_at timestamptz NOT NULL DEFAULT now()
    )
    """,
]


def upgrade() -> None:
    for statement in (*CATALOGUE, *DETAILS, *TAKEDOWNS, *ERASURE, *KEYS):
        op.execute(statement)
