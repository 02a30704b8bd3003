"""From a day's counters to the figures that tell whether all is well."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

from youfeed.admin.types import LastDay, Spread
from youfeed.display import duration

# The outcomes of a poll that are no failure.
SOUND = ("updated", "not_modified", "unchanged", "merged")


def of_day(totals: Mapping[str, float], histograms: Mapping[str, Sequence[float]]) -> LastDay:
    polls = Counter(
        {n.removeprefix("polls:"): int(v) for n, v in totals.items() if n.startswith("polls:")}
    )

    def spread(name: str) -> Spread | None:
        bounds = histograms[name]
        reached = list(accumulate(totals.get(f"{name}:{bound}", 0) for bound in (*bounds, "+Inf")))

        def within(share: float) -> float | None:
            enough = share * reached[-1]
            return next((b for b, n in zip(bounds, reached, strict=False) if n >= enough), None)

        return Spread(within(0.5), within(0.95), within(1)) if reached[-1] else None

    return LastDay(
        polls=polls.total(),
        new_entries=int(totals.get("entries:new", 0)),
        share_of_304s=polls["not_modified"] / polls.total() if polls else None,
        failures={cause: number for cause, number in polls.most_common() if cause not in SOUND},
        schedule_lag=spread("schedule_lag"),
        entry_delay=spread("entry_delay"),
        story_lag=spread("story_lag"),
        webhook_lag=spread("webhook_lag"),
    )


def bound_in_words(seconds: float | None) -> str:
    return "over the scale" if seconds is None else f"within {duration(seconds)}"
