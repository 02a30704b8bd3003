"""How well the grouper finds the stories of a labelled file, replayed in order from an empty state.

    python benchmarks/stories.py FILE.csv [--out OUT.csv] [--shuffles 5] [--days 3]

The file has the columns published_at, source, title, summary and story. A label is `event` or
`subject/event`. Rows without one are replayed and not scored. The figures in docs/stories.md come
from three files that are not part of the project:

- A week of Italian national feeds, from the public archive p1va/news-in-brief. The text is its
  publishers', and its stories are model-labelled.
- Italian headlines from the public archive gabridroid/Giornalize. The text is its publishers';
  it was transcribed by a model, and its stories are model-labelled.
- English headlines of the UCI News Aggregator data set, by F. Gasparetti, with its own story ids.

benchmarks/stories_cost.py measures time and memory, with the database.
"""

import argparse
import csv
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from statistics import fmean, harmonic_mean

from youfeed.stories.grouper import Grouper
from youfeed.stories.profile import Headline

# How long after its publication a poll may find an entry.
DELAY = timedelta(minutes=30)
COLUMNS = "B³ F1", "pair precision", "by subject", "pair recall", "subjects' F1"


@dataclass(frozen=True)
class Result:
    headline: Headline
    label: str
    story: int
    subject: int

    @property
    def true_subject(self) -> str:
        return self.label.partition("/")[0]


def read(path: Path, days: int = 1) -> tuple[list[Headline], list[str]]:
    """On further days the same headlines are other events: the worst that open stories can be."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    headlines: list[Headline] = []
    labels = []
    for day in range(days):
        for row in rows:
            at = datetime.fromisoformat(row["published_at"]) + timedelta(days=day)
            site, text = row["source"], (row["title"], row["summary"])
            headlines.append(Headline(len(headlines), site, *text, at, at, site))
            labels.append(f"{day}:{label}" if (label := row.get("story")) else "")
    return headlines, labels


def shuffled(headlines: list[Headline], chance: Random) -> list[Headline]:
    late = (replace(one, found_at=one.found_at + DELAY * chance.random()) for one in headlines)
    return sorted(late, key=lambda one: one.found_at)


def replay(headlines: list[Headline], labels: list[str]) -> list[Result]:
    """In the order of the file. The grouper sees no label."""
    grouping = Grouper().group(headlines)
    return [
        Result(one, label, story, grouping.subjects.get(story, story))
        for one, label in zip(sorted(headlines, key=lambda one: one.entry_id), labels, strict=True)
        for story in [grouping.stories[one.entry_id]]
    ]


def figures(results: list[Result]) -> tuple[float, ...]:
    """As in `COLUMNS`. "By subject" is pair precision with two events of one subject forgiven."""

    def share(right: Callable[[Result], Hashable], among: Callable[[Result], Hashable]) -> float:
        """Of the pairs that agree in `among`, those that agree in `right` too."""
        every = pairs(Counter(map(among, results)).values())
        both = pairs(Counter((among(one), right(one)) for one in results).values())
        return both / every if every else 1

    found = Counter(one.story for one in results)
    true = Counter(one.label for one in results)
    both = Counter((one.story, one.label) for one in results)
    precision = fmean(both[one.story, one.label] / found[one.story] for one in results)
    recall = fmean(both[one.story, one.label] / true[one.label] for one in results)
    of_subjects = [
        share(lambda one: one.true_subject, lambda one: one.subject),
        share(lambda one: one.subject, lambda one: one.true_subject),
    ]
    return (
        harmonic_mean([precision, recall]),
        share(lambda one: one.label, lambda one: one.story),
        share(lambda one: one.true_subject, lambda one: one.story),
        share(lambda one: one.story, lambda one: one.label),
        harmonic_mean(of_subjects),
    )


def pairs(sizes: Iterable[int]) -> int:
    return sum(size * (size - 1) // 2 for size in sizes)


def print_figures(runs: list[list[Result]]) -> None:
    """The halves are by time, so that one can be held back while the other is tuned on."""
    times = [one.headline.published_at for one in runs[0]]
    middle = min(times) + (max(times) - min(times)) / 2
    print(f"{'':<12}{'entries':>8}" + "".join(f"{name:>16}" for name in COLUMNS))
    for name, sides in (("all", (False, True)), ("first half", (False,)), ("second half", (True,))):
        parts = [[r for r in run if (r.headline.published_at > middle) in sides] for run in runs]
        if parts[0]:
            means = map(fmean, zip(*map(figures, parts), strict=True))
            print(f"{name:<12}{len(parts[0]):>8}" + "".join(f"{n:>16.3f}" for n in means))


def print_worst(
    heading: str,
    results: list[Result],
    whole: Callable[[Result], Hashable],
    part: Callable[[Result], Hashable],
    limit: int,
) -> None:
    """The groups that hold the most pairs across their parts, with a title from each part."""
    groups: dict[Hashable, dict[Hashable, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[whole(result)][part(result)].append(result)
    worst = []
    for group in groups.values():
        parts = sorted(group.values(), key=len, reverse=True)
        if across := pairs([sum(map(len, parts))]) - pairs(map(len, parts)):
            worst.append((across, parts))
    print(f"\n{heading}")
    for across, parts in sorted(worst, key=lambda one: -one[0])[:limit]:
        print(f"  {across} pairs, in {len(parts)} parts")
        for one in parts[:4]:
            print(f"  {len(one):>6}  {one[0].headline.title}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--out", type=Path, help="write each row's story and subject to this CSV")
    parser.add_argument("--shuffles", type=int, default=5, help="orders of arrival to average over")
    parser.add_argument("--days", type=int, default=1, help="repeat the file on so many days")
    parser.add_argument("--worst", type=int, default=5, help="how many mistakes to show")
    options = parser.parse_args()

    headlines, labels = read(options.file, options.days)
    started = time.process_time()
    results = replay(headlines, labels)
    cost = (time.process_time() - started) * 1000 / max(1, len(results))
    if options.out:
        with options.out.open("w", newline="") as file:
            rows = ((one.story, one.subject) for one in results)
            csv.writer(file).writerows([("story", "subject"), *rows])
    if scored := [one for one in results if one.label]:
        orders = (shuffled(headlines, Random(seed)) for seed in range(options.shuffles))
        runs = [[one for one in replay(order, labels) if one.label] for order in orders]
        print_figures(runs or [scored])
        print_worst("Worst merges", scored, lambda r: r.story, lambda r: r.label, options.worst)
        print_worst("Worst splits", scored, lambda r: r.label, lambda r: r.story, options.worst)
    print(f"\n{cost:.2f} ms of CPU an entry, without the database")


if __name__ == "__main__":
    main()
