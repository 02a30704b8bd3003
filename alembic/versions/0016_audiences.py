"""An entry stays with those who could have fetched it, when its feed moves."""

from alembic import op
from sqlalchemy import text

from youfeed.parsing.links import feed_address
from youfeed.urls import Url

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


# The first release told feeds apart by their tracking parameters. It had no marks to carry over.
TWINS = [
    # The one that was polled last is kept: the site's latest word stands, be it a refusal.
    """
    CREATE TABLE twins AS
    WITH tracked AS (
        SELECT id, plain, coalesce(
            (SELECT id FROM feeds WHERE url = plain),
            (SELECT feed_id FROM old_urls WHERE url = plain)
        ) AS at_plain
        FROM unnest(CAST(:ids AS bigint[]), CAST(:urls AS text[])) AS given (id, plain)
    ), homes AS (
        -- Where the plain address has moved on, the feed belongs at the one that it moved to.
        SELECT id, at_plain, coalesce(
            (SELECT own.plain FROM tracked own WHERE own.id = tracked.at_plain),
            (SELECT url FROM feeds WHERE id = at_plain), plain
        ) AS home FROM tracked
    )
    SELECT id, home, coalesce((SELECT host FROM feeds WHERE url = home), host) AS home_host,
           first_value(id) OVER (PARTITION BY home ORDER BY last_polled_at DESC NULLS LAST, id) kept
    FROM (
        SELECT DISTINCT ON (id) id, home FROM (
            SELECT id, home FROM homes UNION SELECT at_plain, home FROM homes
        ) AS named ORDER BY id, home
    ) AS members JOIN feeds USING (id) JOIN poll_states ON feed_id = id
    """,
    """
    CREATE TABLE doubles AS
    SELECT id, kept FROM (
        SELECT id, feed_id, first_value(id) OVER same AS kept,
               first_value(feed_id) OVER same AS kept_in
        FROM (
            SELECT e.*, t.kept AS survivor FROM entries e JOIN twins t ON t.id = feed_id
        ) AS together
        WINDOW same AS (
            PARTITION BY survivor,
                CASE WHEN NOT shares_link THEN coalesce(link_key, content_key) ELSE content_key END
            ORDER BY feed_id <> survivor, id
        )
    ) AS paired WHERE feed_id <> kept_in
    """,
    "INSERT INTO old_entry_ids SELECT id, kept FROM doubles",
    """
    WITH gone AS (DELETE FROM entries WHERE id IN (SELECT id FROM doubles) RETURNING id)
    INSERT INTO changes (kind, ids) SELECT 'deleted', array_agg(id) FROM gone HAVING count(*) > 0
    """,
    """
    WITH moved AS (
        UPDATE entries e SET feed_id = kept, change_id = (SELECT nextval('changes_id_seq'))
        FROM twins t WHERE t.id = feed_id AND t.id <> kept RETURNING e.id, change_id
    )
    INSERT INTO changes (id, kind, ids)
    SELECT change_id, 'edited', array_agg(id ORDER BY id) FROM moved GROUP BY change_id
    """,
    """
    INSERT INTO subscriptions (user_id, feed_id, title, site_url, folders, followed_at)
    SELECT user_id, kept, min(title), min(site_url),
           coalesce(jsonb_agg(DISTINCT path) FILTER (WHERE path IS NOT NULL), '[]'),
           min(followed_at)
    FROM subscriptions JOIN twins ON id = feed_id
    LEFT JOIN jsonb_array_elements(folders) AS path ON true GROUP BY user_id, kept
    ON CONFLICT (user_id, feed_id) DO UPDATE SET folders = excluded.folders,
        title = coalesce(subscriptions.title, excluded.title), followed_at = excluded.followed_at
    """,
    "DELETE FROM subscriptions USING twins WHERE feed_id = id AND id <> kept",
    """
    UPDATE feeds f SET (followers, admin_follows) = (
        SELECT count(*), coalesce(bool_or(user_id = 'admin'), false)
        FROM subscriptions WHERE feed_id = f.id
    ), (listed, own_interval, user_agent) = (
        SELECT bool_or(listed), coalesce(f.own_interval, max(own_interval)),
               coalesce(f.user_agent, min(user_agent))
        FROM twins JOIN feeds USING (id) WHERE kept = f.id
    ) WHERE id IN (SELECT kept FROM twins)
    """,
    """
    UPDATE poll_states SET is_followed = followers > 0, body_hash = NULL
    FROM feeds WHERE feed_id = id AND id IN (SELECT kept FROM twins)
    """,
    "UPDATE old_urls SET feed_id = kept FROM twins WHERE feed_id = id",
    "UPDATE old_ids SET feed_id = kept FROM twins WHERE feed_id = twins.id",
    "INSERT INTO old_ids SELECT id, kept FROM twins WHERE id <> kept",
    "DELETE FROM polls USING twins WHERE feed_id = id AND id <> kept",
    "DELETE FROM feeds USING twins WHERE feeds.id = twins.id AND twins.id <> kept",
    "DELETE FROM old_urls USING twins WHERE old_urls.url = home",
    "UPDATE feeds SET url = home, host = home_host FROM twins WHERE feeds.id = twins.id",
    """
    INSERT INTO changes (kind, ids)
    SELECT 'feed_changed', array_agg(id ORDER BY id) FROM twins HAVING count(*) > 0
    """,
    "DROP TABLE twins, doubles",
]


def plain(url: str) -> str:
    return feed_address(Url.parse(url)).full


def drop_trackers() -> None:
    connection = op.get_bind()
    done = text("DELETE FROM key_values WHERE name = 'trackers dropped'")
    if connection.execute(done).rowcount:
        return
    for url, feed_id in connection.execute(text("SELECT url, feed_id FROM old_urls")).all():
        connection.execute(
            text(
                """
                INSERT INTO old_urls SELECT CAST(:url AS text), :id
                WHERE NOT EXISTS (SELECT FROM feeds WHERE url = CAST(:url AS text))
                ON CONFLICT DO NOTHING
                """
            ),
            {"url": plain(url), "id": feed_id},
        )
    stored = connection.execute(text("SELECT id, url FROM feeds WHERE strpos(url, '?') > 0"))
    tracked = {feed_id: plain(url) for feed_id, url in stored if plain(url) != url}
    for statement in TWINS if tracked else ():
        connection.execute(text(statement), {"ids": [*tracked], "urls": [*tracked.values()]})


def upgrade() -> None:
    for statement in (*AUDIENCES, *ARRIVALS):
        op.execute(statement)
    drop_trackers()
