import subprocess
import sys
from pathlib import Path

import pytest

from tests.stories.support import AFFAIR, BRIDGE, POOL

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "stories.py"


def test_the_benchmark_scores_a_wrong_merge_and_a_split(tmp_path):
    # By these labels the third bridge is wrongly merged, and wrongly split from the pool.
    labelled = zip((*BRIDGE, POOL), "aabb", strict=True)
    rows = [
        f'2026-03-09T08:00:00Z,site{n},"{title}",,{label}'
        for n, (title, label) in enumerate(labelled)
    ]
    file = tmp_path / "labelled.csv"
    file.write_text("\n".join(["published_at,source,title,summary,story", *rows]))
    printed = subprocess.check_output([sys.executable, SCRIPT, file], text=True)
    assert printed.splitlines()[1].split() == "all 4 0.706 0.333 0.333 0.500 0.400".split()
    assert POOL in printed.partition("Worst splits")[2]


@pytest.mark.parametrize("labels", [("", "", "", ""), ("x/a", "x/b", "", "y")])
def test_the_benchmark_writes_every_rows_story_and_subject_whatever_its_label(tmp_path, labels):
    rows = [
        f'2026-03-{10 + n}T08:00:00Z,site{n},"{title}",,{label}'
        for n, (title, label) in enumerate(zip((*AFFAIR, POOL), labels, strict=True))
    ]
    file, out = tmp_path / "labelled.csv", tmp_path / "out.csv"
    file.write_text("\n".join(["published_at,source,title,summary,story", *rows]))
    printed = subprocess.check_output([sys.executable, SCRIPT, file, "--out", out], text=True)
    assert out.read_text().split() == ["story,subject", "1,1", "2,1", "3,1", "4,4"]
    assert ("all 3 1.000" in " ".join(printed.split())) == any(labels)
