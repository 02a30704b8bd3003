"""How well the grouper finds the stories of a labelled file, replayed in order from an empty state.

    python benchmarks/stories.py FILE.csv [--half tuning|held-out] [--days 3]

The file has the columns published_at, source, title, summary and story. The figures in
docs/stories.md come from two files that are not part of the project:

- Italian headlines from the public archive gabridroid/Giornalize. The text is its publishers';
  it was transcribed by a model, and its stories are model-labelled.
- English headlines of the UCI News Aggregator data set, by F. Gasparetti, with its own story ids.

benchmarks/stories_cost.py measures time and memory, with the database.
"""

import argparse
import csv
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from youfeed.stories.grouper import Grouper
from youfeed.stories.profile import Headline

HALVES = ("tuning", "held-out")


@dataclass(frozen=True)
class Result:
    title: str
    label: str
    story: int

    @property
    def half(self) -> str:
        return HALVES[zlib.crc32(self.label.encode()) % 2]


def read(path: Path) -> list[tuple[Headline, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    times = [datetime.fromisoformat(row["published_at"]) for row in rows]
    return [
        (
            Headline(n, row["source"], row["title"], row["summary"], at, at, row["source"]),
            row["story"],
        )
        for n, (row, at) in enumerate(zip(rows, times, strict=True))
    ]


def repeated(labelled: list[tuple[Headline, str]], days: int) -> list[tuple[Headline, str]]:
    """The same headlines on each day, as different events: the worst that open stories can be."""
    copies = list(labelled)
    for day in range(1, days):
        for headline, label in labelled:
            at = headline.published_at + timedelta(days=day)
            copy = replace(headline, entry_id=len(copies), published_at=at, found_at=at)
            copies.append((copy, f"{label}+{day}"))
    return copies


def figures(results: list[Result], half: str | None) -> str:
    """A half is scored within the whole replay, so the other half can still be merged into it."""
    found = Counter(result.story for result in results)
    true = Counter(result.label for result in results)
    both = Counter((result.story, result.label) for result in results)
    sizes = [
        (both[result.story, result.label], found[result.story], true[result.label])
        for result in results
        if half in (None, result.half)
    ]
    if not sizes:
        return f"{half or 'all':<9}{0:>8}"
    precision = sum(right / ours for right, ours, _ in sizes) / len(sizes)
    recall = sum(right / theirs for right, _, theirs in sizes) / len(sizes)
    right, ours, theirs = (sum(column) - len(sizes) for column in zip(*sizes, strict=True))
    f1 = 2 * precision * recall / (precision + recall)
    numbers = precision, recall, f1, right / ours if ours else 1, right / theirs if theirs else 1
    return f"{half or 'all':<9}{len(sizes):>8}" + "".join(f"{n:>16.3f}" for n in numbers)


def print_worst(
    heading: str,
    results: list[Result],
    whole: Callable[[Result], Hashable],
    part: Callable[[Result], Hashable],
    half: str | None,
    limit: int,
) -> None:
    """The groups that hold the most pairs across their parts, with a title from each part."""
    groups: dict[Hashable, dict[Hashable, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[whole(result)][part(result)].append(result)
    worst = []
    for group in groups.values():
        parts = sorted(group.values(), key=len, reverse=True)
        pairs = (sum(map(len, parts)) ** 2 - sum(len(one) ** 2 for one in parts)) // 2
        if pairs and any(half in (None, one[0].half) for one in parts):
            worst.append((pairs, parts))
    print(f"\n{heading}")
    for pairs, parts in sorted(worst, key=lambda one: -one[0])[:limit]:
        print(f"  {pairs} pairs, in {len(parts)} parts")
        for one in parts[:4]:
            print(f"  {len(one):>6}  {one[0].title}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--half", choices=HALVES, help="show nothing of the other half")
    parser.add_argument("--days", type=int, default=1, help="repeat the file on so many days")
    parser.add_argument("--worst", type=int, default=5, help="how many mistakes to show")
    options = parser.parse_args()

    labelled = repeated(read(options.file), options.days)
    started = time.process_time()
    stories = Grouper().group(headline for headline, _ in labelled).stories
    seconds = time.process_time() - started
    results = [Result(one.title, label, stories[one.entry_id]) for one, label in labelled]

    columns = "B³ precision", "B³ recall", "B³ F1", "pair precision", "pair recall"
    print(f"{'':<9}{'entries':>8}" + "".join(f"{name:>16}" for name in columns))
    for half in [options.half] if options.half else [None, *HALVES]:
        print(figures(results, half))
    print(f"\n{seconds / len(results) * 1000:.2f} ms of CPU an entry, without the database")
    shown = options.half, options.worst
    print_worst("Worst merges", results, lambda r: r.story, lambda r: r.label, *shown)
    print_worst("Worst splits", results, lambda r: r.label, lambda r: r.story, *shown)


if __name__ == "__main__":
    main()
