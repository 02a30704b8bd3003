"""Keep where a poll failed as a value, which until now only its reason told."""

from alembic import op

revision = "0021"
down_revision = "0020"

# A hold's reason names only its host, and only the host is looked at for those causes.
FROM_REASONS = r"""
UPDATE poll_states SET failed_origin = CASE
    WHEN cause IN ('disallowed', 'robots_unavailable')
    THEN substring(reason FROM 'robots\.txt (?:forbids|of) (https?://[^/\s]+)')
    ELSE 'https://' || coalesce(
        substring(reason FROM 'hosts under (\S+) answered'),
        substring(reason FROM '(\S+) (?:has opted out|refused \d|answered \d+, so|wants a)')
    ) END
WHERE cause IN ('disallowed', 'robots_unavailable', 'opted_out', 'host_refused',
                'host_paused', 'throttled')
"""


def upgrade() -> None:
    op.execute("ALTER TABLE poll_states ADD COLUMN failed_origin text")
    op.get_bind().exec_driver_sql(FROM_REASONS)
