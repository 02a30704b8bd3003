"""Listing feeds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from youfeed.db.arguments import Arguments
from youfeed.db.database import Database, under_host
from youfeed.db.paging import words_of
from youfeed.feeds.store.rows import resolve
from youfeed.feeds.types import ChangedFeed, PastPoll, State, Summary
from youfeed.urls import as_in_address, shown

# After the id and the address.
_COLUMNS = ", ".join(f"f.{field.name}" for field in fields(Summary)[2:])
# Of `feed_states f`: not active, in the words that the partial indexes know.
IS_TROUBLED = "(own_state <> 'active' OR held_until > now()) AND is_followed"
# The two common states, told without a join of every feed to its poll state.
_PLAIN_STATES: dict[str | None, str] = {
    State.UNFOLLOWED: "f.followers = 0",
    State.ACTIVE: f"""f.followers > 0 AND NOT EXISTS (
        SELECT FROM feed_states troubled WHERE troubled.id = f.id AND {IS_TROUBLED}
    )""",
}


@dataclass(frozen=True)
class Filter:
    ids: Sequence[int] | None = None
    state: str | None = None
    # A cause's name, or words in the reason.
    reason: str | None = None
    # With its subdomains.
    host: str | None = None
    # Seconds without a successful poll.
    stale: float | None = None
    troubled: bool = False
    # Each word is part of the title, the host or the address.
    search: str | None = None
    cause: str | None = None
    exact_host: str | None = None
    follower: str | None = None
    listed: bool | None = None
    # Found from a site's home page, and neither listed nor unlisted by the operator since.
    suggested: bool = False

    @property
    def asks_about_polls(self) -> bool:
        """If not, its condition also works on the table `feeds`, which spares a join."""
        return self.is_for_trouble or (self.reason, self.stale) != (None, None)

    @property
    def is_for_trouble(self) -> bool:
        return bool(self.troubled or self.cause or self.state not in (None, *_PLAIN_STATES))

    def as_sql(self, arguments: Arguments) -> str:
        """A condition on `feed_states f`."""
        # In two parts, so that only the few feeds that pass the first are joined.
        is_stale = """(f.last_success_at >= now() - make_interval(secs => {0})) IS NOT TRUE
            AND coalesce(f.last_success_at, f.created_at) < now() - make_interval(secs => {0})"""
        conditions = [
            (self.ids, "bigint[]", "f.id = ANY({})"),
            (None if self.state in _PLAIN_STATES else self.state, "text", "f.state = {}"),
            (self.reason, "text", "(f.cause = {0} OR strpos(lower(f.reason), lower({0})) > 0)"),
            (self.host, "text", under_host("f.host", "{0}")),
            (self.stale, "float8", is_stale),
            (self.cause, "text", "f.cause = {}"),
            (self.exact_host, "text", "reverse('.' || f.host) = reverse('.' || {})"),
            (
                self.follower,
                "text",
                "f.id IN (SELECT feed_id FROM subscriptions WHERE user_id = {})",
            ),
            (self.listed, "boolean", "f.listed = {}"),
        ]
        clauses = [
            sql.format(arguments.bind(value, kind))
            for value, kind, sql in conditions
            if value is not None
        ]
        clauses += [_has_word(word, arguments) for word in words_of(self.search or "")]
        if self.state in _PLAIN_STATES:
            clauses.append(_PLAIN_STATES[self.state])
        if self.suggested:
            clauses.append(
                "f.id IN (SELECT id FROM feeds WHERE is_discovered AND NOT (listed OR kept_out))"
            )
        if self.is_for_trouble:
            clauses.append(IS_TROUBLED)
        return " AND ".join(clauses) or "true"


def _has_word(word: str, arguments: Arguments) -> str:
    folded = f"folded({arguments.bind(word, 'text')})"
    in_address = arguments.bind(as_in_address(word), "text")
    # Until a feed has named itself, operators see it under the title that a follower gave it.
    return f"""(
        strpos(f.search_text, (SELECT {folded})) > 0 OR strpos(lower(f.url), {in_address}) > 0
        OR f.title IS NULL AND f.id IN (
            SELECT feed_id FROM subscriptions
            WHERE title IS NOT NULL AND strpos(folded(title), {folded}) > 0
        )
    )"""


async def listing(db: Database, which: Filter) -> list[Summary]:
    arguments = Arguments()
    where = which.as_sql(arguments)
    rows = await db.fetch(
        f"SELECT f.id, f.url, {_COLUMNS} FROM feed_states f WHERE {where} ORDER BY f.id", *arguments
    )
    return [Summary(feed_id, shown(url), *rest) for feed_id, url, *rest in rows]


async def summary(db: Database, feed_id: int) -> Summary:
    """Of the feed that the id names now."""
    while not (found := await listing(db, Filter(ids=[feed_id]))):
        feed_id = (await resolve(db, str(feed_id))).id
    return found[0]


async def changed(db: Database, ids: Sequence[int]) -> list[ChangedFeed]:
    """A merged feed keeps its old id here, and is described by its survivor."""
    rows = await db.by_key.fetch(
        f"""
        SELECT told.id, f.url, {_COLUMNS}, old.feed_id
        FROM unnest($1::bigint[]) WITH ORDINALITY AS told (id, position)
        LEFT JOIN old_ids old USING (id)
        JOIN feed_states f ON f.id = coalesce(old.feed_id, told.id) ORDER BY position
        """,
        ids,
    )
    return [ChangedFeed(feed_id, shown(url), *rest) for feed_id, url, *rest in rows]


async def recent_polls(db: Database, feed_id: int) -> list[PastPoll]:
    rows = await db.fetch(
        """
        SELECT polled_at, outcome, status, new_entries, edited_entries FROM polls
        WHERE feed_id = $1 ORDER BY polled_at DESC
        """,
        feed_id,
    )
    return [PastPoll(*row) for row in rows]


async def any_sitemap_followed(db: Database) -> bool:
    sql = "SELECT EXISTS (SELECT FROM feeds WHERE kind = 'sitemap' AND followers > 0)"
    return bool(await db.value(sql))
