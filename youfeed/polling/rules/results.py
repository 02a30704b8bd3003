"""An outcome as the log and the feed's history tell it."""

from youfeed.feeds.types import Feed, PastPoll
from youfeed.polling.types import DEFERRED, Deferred, Failed, Outcome, Pushed, Result, Updated


def history_of(outcome: Outcome) -> PastPoll | None:
    """None for what was no poll."""
    if isinstance(outcome, Deferred | Pushed):
        return None
    if isinstance(outcome, Failed):
        return PastPoll(outcome.at, str(outcome.health.cause), outcome.status, 0, 0)
    if isinstance(outcome, Updated):
        changes = outcome.news.changes
        new, edited = len(changes.new), sum(update.is_visible for update in changes.updates)
        if new or edited:
            return PastPoll(outcome.at, "updated", outcome.status, new, edited)
    name = "not_modified" if outcome.status == 304 else "unchanged"
    return PastPoll(outcome.at, name, outcome.status, 0, 0)


def result_of(feed: Feed, outcome: Outcome) -> Result:
    if isinstance(outcome, Deferred | Pushed) or not (poll := history_of(outcome)):
        return Result(feed.id, feed.url, DEFERRED)
    if isinstance(outcome, Failed):
        reason = outcome.health.reason
        return Result(feed.id, feed.url, poll.outcome, poll.status, outcome.due_at, reason=reason)
    return Result(
        *(feed.id, feed.url, poll.outcome, poll.status, outcome.plan.due_at),
        new=poll.new_entries,
        edited=poll.edited_entries,
        images_until=(outcome.news if isinstance(outcome, Updated) else feed.poll).images_until,
    )
