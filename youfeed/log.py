"""The service's log: one line an event, as text or JSON.

Not structlog: its text renderers lay a line out otherwise and pass a feed's escape codes on to the
terminal, so the formatter below would stay, and its import adds 0.07 s and 3 MB to every command.
"""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from youfeed.display import iso, printable
from youfeed.urls import without_tokens

_logger = logging.getLogger("youfeed")


def debug(event: str, **fields: object) -> None:
    _logger.debug(event, extra={"fields": fields})


def info(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    _logger.warning(event, extra={"fields": fields})


def error(event: str, **fields: object) -> None:
    _logger.error(event, extra={"fields": fields})


def bug(event: str, **fields: object) -> None:
    """For the exception being handled, which we did not expect."""
    _logger.exception(event, extra={"fields": fields})


@cache  # Once a process, however often its settings are read.
def notice(sentence: str, log_format: str) -> None:
    """A warning from before the log is started, which no level hides."""
    record = logging.LogRecord(_logger.name, logging.WARNING, "", 0, sentence, None, None)
    line = _OneLine(as_json=True).format(record) if log_format == "json" else printable(sentence)
    print(line, file=sys.stderr, flush=True)


def start_logging(log_format: str, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine(as_json=log_format == "json"))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    _logger.setLevel(level)
    # It warns of each tick that a running job skips, which is how we want it.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


class _OneLine(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            name: iso(value) if isinstance(value, datetime) else value
            for name, value in getattr(record, "fields", {}).items()
            if value is not None
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)[-6:]
            fields["error"] = f"{type(error).__name__}: {error}"
            fields["at"] = " > ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames)
        fields |= {name: without_tokens(v) for name, v in fields.items() if isinstance(v, str)}
        time = iso(datetime.fromtimestamp(record.created, UTC))
        level, event = record.levelname.lower(), without_tokens(record.getMessage())
        if self._as_json:
            return json.dumps({"time": time, "level": level, "event": event, **fields})
        pairs = (
            f'{name}="{value}"' if " " in str(value) else f"{name}={value}"
            for name, value in fields.items()
        )
        return printable(" ".join((time, f"{level:7}", event, *pairs)))
