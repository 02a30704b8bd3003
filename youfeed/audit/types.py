"""What a check reports. docs/webmasters.md lists the codes."""

from typing import Any, Literal, TypedDict

# The public document: url, robots, requests and findings; from memory, age and retry_after too.
Report = dict[str, Any]


class Finding(TypedDict):
    code: str
    severity: Literal["error", "warning", "info"]
    # What was found, and the remedy.
    message: str


def error(code: str, message: str) -> Finding:
    return {"code": code, "severity": "error", "message": message}


def warning(code: str, message: str) -> Finding:
    return {"code": code, "severity": "warning", "message": message}


def info(code: str, message: str) -> Finding:
    return {"code": code, "severity": "info", "message": message}
