"""The ids of stories that were merged into others, which keep naming them."""

from youfeed.db.database import Database


def current_id(story_id: str) -> str:
    """SQL for the id that a story bears today, given any that it has had."""
    return (
        f"coalesce((SELECT m.story_id FROM story_merges m WHERE m.old_id = {story_id}), {story_id})"
    )


def every_id(story_id: str) -> str:
    """SQL for an array of a story's present id, which is given, and all its former ones."""
    return (
        f"(ARRAY(SELECT m.old_id FROM story_merges m WHERE m.story_id = {story_id}) || {story_id})"
    )


def moved_since(revision: str) -> str:
    """A subquery for the `old_id` that each `entry_id` had at `revision`, if it has moved since."""
    return f"""(
        SELECT DISTINCT ON (entry_id) entry_id, old_id
        FROM story_merges m, unnest(entry_ids) AS entry_id
        WHERE m.revision > {revision} ORDER BY entry_id, m.revision
    )"""


async def revision(db: Database) -> int:
    """Names the stories as they stand. Each batch of the grouper raises it."""
    return int(await db.by_key.value("SELECT revision FROM grouper"))


async def sweep_merges(db: Database) -> None:
    """Forget the former ids of stories that have no entry left, and can get none."""
    await db.execute(
        """
        DELETE FROM story_merges m
        WHERE NOT EXISTS (SELECT FROM entries e WHERE e.story_id = m.story_id)
          AND NOT EXISTS (SELECT FROM open_stories WHERE id = m.story_id)
        """
    )
