"""The catalogue's sections, and which feeds a site's home page leads to."""

from alembic import op

revision = "0024"
down_revision = "0023"

STATEMENTS = """
ALTER TABLE feeds ADD COLUMN sections text[] NOT NULL DEFAULT '{}';
CREATE INDEX feeds_in_sections ON feeds (id) WHERE sections <> '{}';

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
       f.description, f.language, coalesce(f.icon_url, f.page_icon_url) AS icon_url,
       f.listed, f.search_text, f.sections
FROM poll_states p LEFT JOIN feeds f ON f.id = p.feed_id,
LATERAL (
    SELECT coalesce(p.held_until > now(), false)
           AND (p.hold_cause = 'opted_out' OR p.due_at IS NOT NULL) AS applies
) h;

CREATE TABLE site_feeds (
    site text COLLATE "C" PRIMARY KEY,
    feed_id bigint NOT NULL REFERENCES feeds ON DELETE CASCADE,
    others jsonb NOT NULL DEFAULT '[]'
);
CREATE INDEX site_feeds_feed ON site_feeds (feed_id);

-- Of the listed feeds that a home page led to, a site's first is taken for its main one.
INSERT INTO site_feeds (site, feed_id)
SELECT regexp_replace(split_part(url, '/', 3), '^www[.]', ''), min(id) FROM feeds
WHERE listed AND is_discovered GROUP BY 1;

-- A listed feed that has never been read has its title from the operator's file.
UPDATE feeds SET own_title = title FROM poll_states
WHERE feed_id = id AND listed AND last_success_at IS NULL
  AND own_title IS NULL AND title IS NOT NULL
"""


def upgrade() -> None:
    for statement in STATEMENTS.split(";"):
        op.execute(statement)
