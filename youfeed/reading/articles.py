"""SQL for what a user has done with an article, of which several feeds may hold a copy.

`entry` is the name of a row of `entries`, and `user` is SQL too. A look-up is a scalar subquery,
which the planner cannot turn into a scan of the table.
"""

from datetime import datetime, timedelta

from youfeed.db.database import Arguments
from youfeed.entries.merging import is_visible
from youfeed.reading.types import AsOf

# Far longer than it takes to commit an entry once its `first_seen_at` has been set.
LONGEST_COMMIT = timedelta(minutes=5)


def article(entry: str) -> str:
    return f"article_of({entry}.id, {entry}.link_key, {entry}.shares_link)"


def is_copy(copy: str, entry: str) -> str:
    """An entry with a link of its own is its own copy too. One without has none."""
    link = f"CASE WHEN NOT {entry}.shares_link THEN {entry}.link_key END"
    return f"{copy}.link_key = {link} AND {copy}.shares_link = false"


def copies_of(key: str) -> str:
    """A subquery for the entries of the article `key`."""
    return f"""(
        SELECT * FROM entries WHERE link_key = {key} AND shares_link = false
        UNION ALL SELECT * FROM entries WHERE id = {key} AND {article("entries")} = id
    )"""


def is_under(watermark: str, entry: str) -> str:
    return f"({entry}.id <= {watermark}.read_to AND {entry}.id <> ALL({watermark}.spared))"


def is_read(entry: str, user: str) -> str:
    """A mark decides. Without one, it is read if any copy is under its feed's watermark."""

    def is_passed(row: str) -> str:
        return f"""(
            SELECT {is_under("w", row)} AND {is_visible(row, user)} FROM watermarks w
            WHERE w.user_id = {user} AND w.feed_id = {row}.feed_id
        )"""

    return f"""coalesce(
        (SELECT is_read FROM marks WHERE user_id = {user} AND article = {article(entry)}),
        {_for_any_copy(entry, is_passed(entry), is_passed("copy"))}
    )"""


def marked(user: str, *, is_read: bool) -> str:
    """A query for the articles that the user has marked so, one by one."""
    return f"SELECT article FROM marks WHERE user_id = {user} AND is_read = {is_read}"


def passed(user: str) -> str:
    """A query for the articles with a copy under one of the user's watermarks."""
    return f"""
        SELECT passed.* FROM watermarks w, LATERAL (
            SELECT {article("e")} FROM entries e
            WHERE e.feed_id = w.feed_id AND {is_under("w", "e")} AND {is_visible("e", user)}
            OFFSET 0
        ) AS passed WHERE w.user_id = {user}
    """


def is_saved(entry: str, user: str) -> str:
    return _for_any_copy(entry, is_on_saved_list(entry, user), is_on_saved_list("copy", user))


def is_on_saved_list(entry: str, user: str) -> str:
    """The list has the one copy of an article that the user saved."""
    return f"(SELECT true FROM saved WHERE entry_id = {entry}.id AND user_id = {user}) IS TRUE"


def is_followed(entry: str, user: str) -> str:
    return f"""(
        SELECT true FROM subscriptions WHERE user_id = {user} AND feed_id = {entry}.feed_id
    ) IS TRUE"""


def is_known(entry: str, user: str) -> str:
    """Whether the user may see and mark it."""
    is_served = f"{is_followed(entry, user)} AND {is_visible(entry, user)}"
    return f"({is_served} OR {is_on_saved_list(entry, user)})"


def came_after(entry: str, moment: AsOf | datetime, arguments: Arguments) -> str:
    if isinstance(moment, datetime):
        return f"{entry}.first_seen_at > {arguments.bind(moment, 'timestamptz')}"
    # A row of the log that has no number yet will get a higher one than any that is known.
    return f"""(
        SELECT number IS NULL OR number > {arguments.bind(moment.number, "bigint")}
        FROM changes WHERE id = {entry}.added_in
    ) IS TRUE"""


def is_news(entry: str, user: str, since: AsOf, arguments: Arguments) -> str:
    """Whether the user got it after that moment, be it as a double that a merge has deleted."""
    number, at = arguments.bind(since.number, "bigint"), arguments.bind(since.at, "timestamptz")
    return f"""coalesce((
        SELECT CASE WHEN bool_or(added_as <= {number}) THEN false
                    WHEN count(*) > 0 AND {has_gained(f"{entry}.feed_id", user, at)} THEN true END
        FROM old_entry_ids double
        WHERE entry_id = {entry}.id AND audience IS NOT NULL AND {is_visible("double", user)}
    ), {came_after(entry, since, arguments)})"""


def arrived_from(entry: str, start: datetime, arguments: Arguments) -> str:
    """Also if it was stamped before that time and could be seen only later."""
    at = arguments.bind(start, "timestamptz")
    earliest = arguments.bind(start - LONGEST_COMMIT, "timestamptz")
    return f"""({entry}.first_seen_at >= {at} OR {entry}.first_seen_at >= {earliest} AND (
        SELECT number IS NULL OR numbered_at >= {at} FROM changes WHERE id = {entry}.added_in
    ) IS TRUE)"""


def has_gained(feed: str, user: str, since: str, how: str = "merged_at") -> str:
    """Whether the user got the feed's earlier entries all at once, since that time."""
    return f"""({feed} IN (
        SELECT feed_id FROM subscriptions WHERE user_id = {user} AND {how} >= {since}
    )) IS TRUE"""


def reached(feed: str, moment: AsOf | datetime, arguments: Arguments) -> str:
    """A subquery for the watermark that has just those entries under it that the feed had then.

    A feed's ids rise in the order of commits, which hold its lock. Only a merge mixes them.
    """
    return f"""(
        SELECT read_to, ARRAY(
            SELECT id FROM entries late
            WHERE (SELECT true FROM old_ids WHERE feed_id = {feed} LIMIT 1)
              AND feed_id = {feed} AND id < read_to AND {came_after("late", moment, arguments)}
        ) AS spared
        FROM coalesce((
            SELECT id FROM entries early
            -- A range, as with "=" the planner may walk back through all feeds' entries by id.
            WHERE feed_id BETWEEN {feed} AND {feed} AND NOT {came_after("early", moment, arguments)}
            ORDER BY feed_id DESC, id DESC LIMIT 1
        ), 0) AS read_to
        OFFSET 0
    )"""


def _for_any_copy(entry: str, of_entry: str, of_copy: str) -> str:
    return f"""({of_entry} IS TRUE OR (
        SELECT true FROM entries copy
        WHERE {is_copy("copy", entry)} AND copy.id <> {entry}.id AND {of_copy} LIMIT 1
    ) IS TRUE)"""
