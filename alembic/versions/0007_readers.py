"""Read and saved marks, mutes, and what lists and searches need of entries."""

from alembic import op

revision = "0007"
down_revision = "0006"

ARTICLES = [
    # Entries with one link are one article, unless their feed gives that link to several.
    "ALTER TABLE entries ADD shares_link boolean NOT NULL DEFAULT false",
    """
    UPDATE entries SET shares_link = true WHERE (feed_id, link_key) IN (
        SELECT id, unnest(ambiguous) FROM feeds
        UNION ALL
        SELECT feed_id, link_key FROM entries GROUP BY feed_id, link_key HAVING count(*) > 1
    )
    """,
    """
    CREATE FUNCTION article_of(id bigint, link_key bigint, shares_link boolean) RETURNS bigint
    LANGUAGE sql IMMUTABLE AS $$
        SELECT CASE WHEN shares_link THEN id ELSE coalesce(link_key, id) END
    $$
    """,
    # The stemmer drops stop words, but one in capitals is a name, as AI is. No stem has capitals.
    r"""
    CREATE FUNCTION stop_words_in_capitals(title text, summary text) RETURNS tsvector
    LANGUAGE plpgsql STABLE AS $$
    DECLARE
        said text := concat_ws(' ', title, summary);
    BEGIN
        IF said !~ '[A-Z][A-Z]' THEN
            RETURN '';
        END IF;
        RETURN array_to_tsvector(ARRAY(
            SELECT hit[1] FROM regexp_matches(said, '\m[A-Z]{2,}\M', 'g') AS hit
            WHERE ts_lexize('italian_stem', lower(hit[1])) = '{}'
        ));
    END $$
    """,
    """
    UPDATE entries SET words = words || stop_words_in_capitals(title, summary)
    WHERE stop_words_in_capitals(title, summary) <> ''
    """,
    # With these two, what is unread is found without reading a row of the table.
    "DROP INDEX entries_by_feed",
    """
    CREATE INDEX entries_by_feed ON entries (feed_id, published_at, id)
    INCLUDE (link_key, shares_link)
    """,
    """
    CREATE INDEX entries_by_arrival ON entries (feed_id, id)
    INCLUDE (published_at, added_in, link_key, shares_link)
    """,
    # Thousands of entries that share a link are not in the way of a look for an article's copies.
    "DROP INDEX entries_by_link",
    "CREATE INDEX entries_by_link ON entries (link_key, shares_link, feed_id, id)",
    """
    CREATE TABLE old_entry_ids (
        id bigint PRIMARY KEY,
        entry_id bigint NOT NULL REFERENCES entries ON DELETE CASCADE
    )
    """,
    "CREATE INDEX old_entry_ids_entry ON old_entry_ids (entry_id)",
]

READERS = [
    "ALTER TABLE subscriptions ADD followed_at timestamptz NOT NULL DEFAULT 'epoch'",
    "ALTER TABLE subscriptions ALTER followed_at SET DEFAULT clock_timestamp()",
    # The feed's entries up to the id read_to are read, but for the spared ones.
    """
    CREATE TABLE watermarks (
        user_id text COLLATE "C" NOT NULL,
        feed_id bigint NOT NULL REFERENCES feeds ON DELETE CASCADE,
        read_to bigint NOT NULL,
        spared bigint[] NOT NULL DEFAULT '{}',
        PRIMARY KEY (user_id, feed_id)
    ) WITH (fillfactor = 80)
    """,
    "CREATE INDEX watermarks_feed ON watermarks (feed_id)",
    # A mark overrules the watermarks. entry_id is the copy of the article that it was set on.
    """
    CREATE TABLE marks (
        user_id text COLLATE "C" NOT NULL,
        article bigint NOT NULL,
        entry_id bigint NOT NULL,
        marked_at timestamptz NOT NULL DEFAULT clock_timestamp(),
        is_read boolean NOT NULL,
        PRIMARY KEY (user_id, article) INCLUDE (is_read)
    )
    """,
    "CREATE INDEX marks_article ON marks (article)",
    "CREATE INDEX marks_unread ON marks (user_id, article) WHERE NOT is_read",
    # published_at is a copy of the entry's, so that a page of the list is one range of an index.
    """
    CREATE TABLE saved (
        user_id text COLLATE "C" NOT NULL,
        entry_id bigint NOT NULL REFERENCES entries ON DELETE CASCADE,
        published_at timestamptz NOT NULL,
        PRIMARY KEY (entry_id, user_id)
    )
    """,
    "CREATE INDEX saved_by_time ON saved (user_id, published_at, entry_id)",
    'CREATE TABLE mutes (user_id text COLLATE "C" PRIMARY KEY, queries text[] NOT NULL)',
]

UPKEEP = [
    # Only for those who know the entry, or any feed could hand everyone's marks to another link.
    """
    CREATE FUNCTION carry_marks(source entries, target entries) RETURNS void LANGUAGE sql AS $$
        INSERT INTO marks AS later (user_id, article, entry_id, marked_at, is_read)
        SELECT user_id, article_of(target.id, target.link_key, target.shares_link), target.id,
               marked_at, is_read
        FROM marks m
        WHERE article = article_of(source.id, source.link_key, source.shares_link)
          AND (entry_id = source.id OR (
              SELECT true FROM subscriptions WHERE user_id = m.user_id AND feed_id = source.feed_id
          ))
        ON CONFLICT (user_id, article) DO UPDATE
        SET (entry_id, marked_at, is_read)
          = (excluded.entry_id, excluded.marked_at, excluded.is_read)
        WHERE later.marked_at <= excluded.marked_at
    $$
    """,
    # When an entry gets another link or is deleted. Marks go with an article's last copy.
    """
    CREATE FUNCTION leave_article() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        former bigint := article_of(OLD.id, OLD.link_key, OLD.shares_link);
    BEGIN
        IF EXISTS (SELECT FROM marks WHERE article = former) THEN
            IF TG_OP = 'UPDATE' THEN
                PERFORM carry_marks(OLD, NEW);
            END IF;
            DELETE FROM marks WHERE article = former
               AND NOT EXISTS (SELECT FROM entries WHERE link_key = former AND NOT shares_link);
        END IF;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER link_changed AFTER UPDATE OF link_key, shares_link ON entries FOR EACH ROW
    WHEN (article_of(OLD.id, OLD.link_key, OLD.shares_link)
          <> article_of(NEW.id, NEW.link_key, NEW.shares_link))
    EXECUTE FUNCTION leave_article()
    """,
    "CREATE TRIGGER deleted AFTER DELETE ON entries FOR EACH ROW EXECUTE FUNCTION leave_article()",
    """
    CREATE FUNCTION redate_saved() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE saved SET published_at = NEW.published_at WHERE entry_id = NEW.id;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER date_changed AFTER UPDATE OF published_at ON entries FOR EACH ROW
    WHEN (OLD.published_at <> NEW.published_at) EXECUTE FUNCTION redate_saved()
    """,
]


def upgrade() -> None:
    for statement in (*ARTICLES, *READERS, *UPKEEP):
        op.execute(statement)
