"""What a check reports. docs/webmasters.md lists the codes."""

from typing import Literal, TypedDict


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
