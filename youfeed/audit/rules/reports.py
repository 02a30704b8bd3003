"""A report as it is kept for those who ask again: without its path, which may be private."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from youfeed.audit.types import Report, info
from youfeed.fetch.rules.failures import REMEMBERED, Memory
from youfeed.urls import Url

_PATH = "\x01"


def as_stored(report: Report, url: Url, now: datetime) -> dict[str, Any]:
    hidden = _reworded(report, lambda text: text.replace(url.target, _PATH))
    return {"report": hidden, "memory": Memory(now, now + REMEMBERED).as_stored()}


def from_stored(stored: dict[str, Any], url: Url, now: datetime) -> Report:
    report = _reworded(stored["report"], lambda text: text.replace(_PATH, url.target))
    memory = Memory.from_stored(stored["memory"])
    findings = [*report["findings"], info("remembered", memory.in_words(now))]
    return report | {"requests": 0, "findings": findings} | memory.in_seconds(now)


def _reworded(report: Report, reword: Callable[[str], str]) -> Report:
    findings = [finding | {"message": reword(finding["message"])} for finding in report["findings"]]
    return report | {"url": reword(report["url"]), "findings": findings}
