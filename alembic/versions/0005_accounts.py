"""Passwords, sessions and wrong attempts."""

from alembic import op

revision = "0005"
down_revision = "0004"

STATEMENTS = [
    """
    CREATE TABLE user_passwords (
        user_id text COLLATE "C" PRIMARY KEY,
        hash bytea NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now()
    )
    """,
    """
    CREATE TABLE sign_in_sessions (
        token_hash bytea PRIMARY KEY,
        kind text NOT NULL,
        user_id text COLLATE "C" REFERENCES user_passwords ON DELETE CASCADE,
        created_at timestamptz NOT NULL DEFAULT now(),
        used_at timestamptz NOT NULL DEFAULT now(),
        expires_at timestamptz NOT NULL,
        CHECK ((kind = 'operator') = (user_id IS NULL))
    )
    """,
    "CREATE INDEX sign_in_sessions_user ON sign_in_sessions (user_id)",
    """
    CREATE TABLE sign_in_attempts (
        user_hash bigint,
        client_hash bigint,
        failures integer NOT NULL DEFAULT 0,
        wait_until timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (user_hash, client_hash)
    )
    """,
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.execute(statement)
