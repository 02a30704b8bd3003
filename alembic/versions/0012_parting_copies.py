"""What was read through one copy's watermark stays read when the article's copies part."""

from alembic import op

revision = "0012"
down_revision = "0011"

STATEMENTS = [
    # A mark is written only for those who follow a copy that no watermark of theirs covers. Its
    # time is the earliest possible, so that it never overrules one that the user set.
    """
    CREATE FUNCTION keep_read() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF EXISTS (SELECT FROM entries WHERE link_key = OLD.link_key AND shares_link = false) THEN
            WITH copies AS MATERIALIZED (
                SELECT id, feed_id, true AS stays FROM entries
                WHERE link_key = OLD.link_key AND shares_link = false
                UNION ALL SELECT OLD.id, OLD.feed_id, TG_OP = 'UPDATE'
            ), covered AS MATERIALIZED (
                SELECT user_id, id FROM copies JOIN watermarks USING (feed_id)
                WHERE id <= read_to AND id <> ALL(spared)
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
    # Triggers fire in the order of their names, so leave_article() then carries these marks too.
    """
    CREATE TRIGGER copy_deleted AFTER DELETE ON entries FOR EACH ROW
    WHEN (NOT OLD.shares_link) EXECUTE FUNCTION keep_read()
    """,
    """
    CREATE TRIGGER copy_parted AFTER UPDATE OF link_key, shares_link ON entries FOR EACH ROW
    WHEN (NOT OLD.shares_link AND OLD.link_key <> article_of(NEW.id, NEW.link_key, NEW.shares_link))
    EXECUTE FUNCTION keep_read()
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
