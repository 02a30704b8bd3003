"""The catalogue: the feeds that any user may see.

Only the operator lists a feed. One that discovery has found from a site's home page is no more
than a suggestion, which only the operator sees.
"""

from collections.abc import Mapping, Sequence

from youfeed import stories
from youfeed.db.database import Connection, Database
from youfeed.errors import Cause, NotFound
from youfeed.feeds.store.listing import Filter, listing
from youfeed.feeds.store.rows import lock, lock_one
from youfeed.feeds.types import Rank, Summary
from youfeed.urls import Url, looks_secret

_DISCOVERIES_KEPT = "30 days"


async def search_catalogue(
    db: Database, text: str, limit: int, after: Rank | None = None
) -> tuple[list[Summary], Rank | None]:
    """Most followed first, and where the next page starts. Each word is part of title or host."""
    words = [_host_if_address(word) for word in text.replace("\x00", " ").split()]
    followers, feed_id = after or Rank()
    # As a subquery, a word is folded once and not for each row.
    has_words = "".join(
        f" AND strpos(search_text, (SELECT folded(${4 + n}))) > 0" for n in range(len(words))
    )
    # The index is in this order and holds the text, so a common word ends the scan early and a
    # rare one never reads the table.
    rows = await db.by_key.fetch(
        f"""
        SELECT followers, id FROM feeds
        WHERE listed AND (-followers, id) > ($1::bigint, $2) {has_words}
          AND (SELECT hold_cause FROM poll_states WHERE feed_id = id)
              IS DISTINCT FROM '{Cause.OPTED_OUT}'
        ORDER BY -followers, id LIMIT $3
        """,
        -followers,
        feed_id,
        limit + 1,
        *words,
    )
    page = [Rank(*row) for row in rows[:limit]]
    found = {feed.id: feed for feed in await listing(db, Filter(ids=[rank.id for rank in page]))}
    shown = [found[rank.id] for rank in page if rank.id in found and found[rank.id].listed]
    return shown, page[-1] if len(rows) > limit else None


async def listed_feed(db: Database, feed_id: int) -> Summary:
    """By its id, present or past. A private feed gives the same error as one that is not there."""
    present = await db.value("SELECT feed_id FROM old_ids WHERE id = $1", feed_id)
    found = await listing(db, Filter(ids=[present or feed_id]))
    if not (found and found[0].listed):
        raise NotFound("The catalogue has no such feed.")
    return found[0]


async def note_discovered(db: Database, icons: Mapping[str, str | None]) -> None:
    """A home page has led to these addresses, each with its site's icon if we saw one."""

    async def note(connection: Connection) -> None:
        await connection.execute(
            """
            INSERT INTO discovered_urls SELECT * FROM unnest($1::text[], $2::text[])
            ON CONFLICT (url) DO UPDATE
            SET found_at = now(), icon_url = coalesce(excluded.icon_url, discovered_urls.icon_url)
            """,
            list(icons),
            list(icons.values()),
        )
        await list_if_discovered(connection, list(icons))

    await db.transaction(note)


async def list_if_discovered(connection: Connection, urls: Sequence[str]) -> None:
    """Suggests them. A listed feed is left as it is, as any reader can start a discovery."""
    # By the present address alone: an old one may since lead to a private feed.
    await connection.execute(
        """
        UPDATE feeds SET is_discovered = true, page_icon_url = coalesce(d.icon_url, page_icon_url)
        FROM discovered_urls d WHERE d.url = ANY($1) AND feeds.url = d.url AND NOT listed
        """,
        urls,
    )


async def forget_old_discoveries(db: Database) -> None:
    """A feed that was suggested by one stays so."""
    await db.execute(
        f"DELETE FROM discovered_urls WHERE found_at < now() - interval '{_DISCOVERIES_KEPT}'"
    )


async def publish(connection: Connection, ids: Sequence[int], *, insists: bool) -> list[int]:
    """List the feeds that the operator is adding, and return those that are listed now.

    Not one whose address looks secret, and one that was unlisted only if the operator `insists`.
    """
    present = list((await lock(connection, ids)).values())
    rows = await connection.fetch("SELECT id, url, listed FROM feeds WHERE id = ANY($1)", present)
    newly = await connection.fetch(
        """
        UPDATE feeds SET listed = true, kept_out = false
        WHERE id = ANY($1) AND NOT listed AND ($2 OR NOT kept_out) RETURNING id
        """,
        [row["id"] for row in rows if not looks_secret(Url.parse(row["url"]))],
        insists,
    )
    await stories.regroup(connection, [row["id"] for row in newly])
    return [row["id"] for row in rows if row["listed"]] + [row["id"] for row in newly]


async def take_site_icon(connection: Connection, feed_id: int) -> None:
    """The one that its home page has lately shown."""
    await connection.execute(
        """
        UPDATE feeds SET page_icon_url = d.icon_url FROM discovered_urls d
        WHERE id = $1 AND d.url = feeds.url AND d.icon_url IS NOT NULL
        """,
        feed_id,
    )


async def set_listed(db: Database, feed_id: int, listed: bool) -> None:
    """The operator's word on one feed, however its address looks. A password is never listed."""
    has_no_password = "strpos(split_part(url, '/', 3), '@') = 0"
    await _set(db, feed_id, f"listed = $2 AND {has_no_password}, kept_out = NOT $2", listed)


async def set_title(db: Database, feed_id: int, title: str | None) -> None:
    """With None the feed goes by the title that it gives itself."""
    await _set(db, feed_id, "own_title = $2", title)


async def _set(db: Database, feed_id: int, assignments: str, value: object) -> None:
    async def apply(connection: Connection) -> None:
        present = await lock_one(connection, feed_id)
        await connection.execute(f"UPDATE feeds SET {assignments} WHERE id = $1", present, value)
        await stories.regroup(connection, [present])

    await db.transaction(apply)


def _host_if_address(word: str) -> str:
    host = word.partition("://")[2].partition("/")[0].partition(":")[0]
    return (host or word).removeprefix("www.") or word
