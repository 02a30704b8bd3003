"""The dashboard's bar charts, as numbers for an SVG template."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from youfeed import metrics
from youfeed.admin.rules.figures import SOUND
from youfeed.db.database import Database

# The number of bars, and the time that each covers.
SPANS = {"hour": (60, timedelta(minutes=1)), "day": (48, timedelta(minutes=30))}
_FEWEST_BARS = 10
_POLL_SERIES = {"updated": "news", "not_modified": "304", "unchanged": "unchanged"}


@dataclass(frozen=True)
class Chart:
    title: str
    series: tuple[str, ...]
    # Each bar's start, and its height by series.
    bars: list[tuple[datetime, Counter[str]]]

    @property
    def peak(self) -> int:
        return max(heights.total() for _, heights in self.bars)

    def total(self, series: str) -> int:
        return sum(heights[series] for _, heights in self.bars)


async def activity(db: Database, span: str) -> list[Chart]:
    bars, width = SPANS[span]
    start = db.now().replace(second=0, microsecond=0) + timedelta(minutes=1) - bars * width

    def blank(title: str, *series: str) -> Chart:
        return Chart(title, series, [(start + bar * width, Counter()) for bar in range(bars)])

    polls, entries = (
        blank("Polls", *_POLL_SERIES.values(), "failed"),
        blank("New entries", "entries"),
    )
    for minute, name, value in await metrics.by_minute(db, start):
        kind, _, outcome = name.partition(":")
        bar = min((minute - start) // width, bars - 1)
        if kind == "polls":
            polls.bars[bar][1][
                _POLL_SERIES.get(outcome, "unchanged" if outcome in SOUND else "failed")
            ] += int(value)
        else:
            entries.bars[bar][1]["entries"] += int(value)
    # A service that has just started fills the chart, and not only its last sliver.
    first = next((bar for bar, (_, heights) in enumerate(polls.bars) if heights), bars)
    skipped = min(first, bars - _FEWEST_BARS)
    return [replace(chart, bars=chart.bars[skipped:]) for chart in (polls, entries)]
