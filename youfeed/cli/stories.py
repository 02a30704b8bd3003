"""`youfeed stories`: the front page."""

from typing import Annotated

import typer

from youfeed import users
from youfeed.cli import output
from youfeed.cli.common import AnyUser, Json, with_database
from youfeed.db.database import Database
from youfeed.display import count, iso
from youfeed.settings import Settings
from youfeed.users import Story, StoryOrder

commands = typer.Typer()

_PAGE = 1000
_HEADLINES = 5


@commands.command("stories")
def list_stories(
    user: AnyUser = None,
    order: Annotated[
        StoryOrder, typer.Option(help="By sources and age, or by age alone.")
    ] = StoryOrder.TOP,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="At most N; 0 is all.")] = 20,
    as_json: Json = False,
) -> None:
    """Show each event once, with the headlines that report it.

    Without --user, of the listed feeds and those that admin follows.
    """

    async def work(db: Database, settings: Settings) -> None:
        found = await _first(
            db, users.Query(user, listed=user is None, or_admins=user is None), order, limit
        )
        if as_json:
            output.print_json([story.as_json(with_marks=user is not None) for story in found])
        elif found:
            for story in found:
                _print(story)
        elif not settings.stories:
            output.say("No stories, as YOUFEED_STORIES is off.")
        elif user is None:
            output.say("No recent stories in the listed feeds or admin's: --user U shows a user's.")
        else:
            output.say("No recent stories in this user's feeds.")

    with_database(work)


async def _first(db: Database, query: users.Query, order: StoryOrder, limit: int) -> list[Story]:
    found: list[Story] = []
    start = None
    while True:
        room = min(limit - len(found), _PAGE) if limit else _PAGE
        page, start = await users.front_page(db, query, order, room, start)
        found += page
        if start is None or len(found) == limit:
            return found


def _print(story: Story) -> None:
    output.say(story.title or "(no title)")
    output.say(f"  story {story.id}, {count(story.sources, 'source')}, {iso(story.published_at)}")
    for marked in story.entries[:_HEADLINES]:
        entry = marked.entry
        title = entry.title if entry.title != story.title else None
        output.say(f"  - {'  '.join(filter(None, (title, entry.url))) or f'entry {entry.id}'}")
    if len(story.entries) > _HEADLINES:
        output.say(f"  and {len(story.entries) - _HEADLINES:,} more")
    output.say()
