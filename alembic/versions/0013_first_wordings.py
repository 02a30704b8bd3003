"""The first wording of an entry that is edited before alerts have been matched against it."""

from alembic import op

revision = "0013"
down_revision = "0012"

STATEMENTS = [
    """
    CREATE TABLE first_wordings (
        entry_id bigint PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
        title text,
        summary text,
        words tsvector
    )
    """,
    # A change has no number until it is sequenced.
    """
    CREATE FUNCTION awaits_alerts(added_in bigint) RETURNS boolean LANGUAGE sql STABLE AS $$
        SELECT EXISTS (
            SELECT FROM changes c JOIN consumers matcher ON matcher.name = 'alerts'
            WHERE c.id = added_in AND (c.number IS NULL OR c.number >= matcher.number)
        )
    $$
    """,
    """
    CREATE FUNCTION keep_first_wording() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF awaits_alerts(OLD.added_in) THEN
            INSERT INTO first_wordings VALUES (OLD.id, OLD.title, OLD.summary, OLD.words)
            ON CONFLICT DO NOTHING;
        END IF;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER reworded AFTER UPDATE OF edited_at ON entries FOR EACH ROW
    WHEN (OLD.title IS DISTINCT FROM NEW.title OR OLD.summary IS DISTINCT FROM NEW.summary)
    EXECUTE FUNCTION keep_first_wording()
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
