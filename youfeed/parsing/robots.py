"""robots.txt by RFC 9309.

Protego matches the patterns. We choose the group and rank the rules ourselves, because it takes
a group for "You" to mean "YouFeed", and does not tell which rule decided.
"""

import json
import math
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

from protego import Protego

from youfeed.display import printable
from youfeed.parsing.patterns import pattern

MAX_BYTES = 500 * 1024
_RULES_PER_MATCHER = 64
_LINE = pattern(
    r"[\s\ufeff]*(user[ -]?agent|dis+al+[oa]w|allow|crawl[ -]?delay|request[ -]?rate|site-?map)"
    r"(?:\s*:|\s)(.*)",
    re.IGNORECASE,
)
_FIELDS = {"u": "agent", "d": "Disallow", "a": "Allow", "c": "delay", "r": "rate", "s": "sitemap"}


class RequestRate(NamedTuple):
    requests: int
    seconds: int


class _Rule(NamedTuple):
    verb: str
    pattern: str

    def __str__(self) -> str:
        return f"{self.verb}: {self.pattern}"

    def rank(self) -> tuple[int, bool]:
        """Section 2.2.2: the most octets win, and Allow wins a tie."""
        octets = quote(unquote_to_bytes(self.pattern), safe="/?*$&=:;,+@!'()")
        return len(octets), self.verb == "Allow"


@dataclass(frozen=True)
class RobotsRules:
    """What one robots.txt says to one robot."""

    crawl_delay: float | None = None
    request_rate: RequestRate | None = None
    sitemaps: list[str] = field(default_factory=list)
    _rules: tuple[_Rule, ...] = ()

    @classmethod
    def parse(cls, body: bytes, token: str) -> "RobotsRules":
        # Section 2.3 asks for UTF-8. JSON's rule is the same, but for knowing Notepad's UTF-16.
        text = _first_500_kib(body).decode(json.detect_encoding(body), "replace")
        return cls.from_text(text, token)

    @classmethod
    def from_text(cls, text: str, token: str = "*") -> "RobotsRules":
        lines = _lines(text)
        group = _our_group(lines, token)
        delays = [_seconds(value) for f, value in group if f == "delay"]
        written_rates = {re.sub(r" ?/ ?", "/", value) for f, value in group if f == "rate"}
        rates = [_protego(f"Request-rate: {v}").request_rate("*") for v in sorted(written_rates)]
        rules = [_Rule(f, value) for f, value in group if f in ("Allow", "Disallow") and value]
        return cls(
            # Where merged groups disagree, the slowest is the safest.
            crawl_delay=max((delay for delay in delays if delay is not None), default=None),
            request_rate=max(
                (RequestRate(*rate[:2]) for rate in rates if rate and max(rate[:2]) < 10**9),
                key=lambda rate: rate.seconds / rate.requests,
                default=None,
            ),
            sitemaps=list(dict.fromkeys(v for f, v in lines if f == "sitemap" and v)),
            _rules=tuple(sorted(dict.fromkeys(rules), key=_Rule.rank, reverse=True)),
        )

    def can_fetch(self, url: str) -> bool:
        rule = self._deciding(url)
        return rule is None or rule.verb == "Allow"

    def matching_rule(self, url: str) -> str | None:
        """The deciding line, as "Disallow: /membri/"."""
        rule = self._deciding(url)
        return str(rule) if rule else None

    @property
    def spacing(self) -> float:
        """Seconds between requests that the site asks for, in either way."""
        rate = self.request_rate
        return max(self.crawl_delay or 0, rate.seconds / rate.requests if rate else 0)

    def as_text(self) -> str:
        """A robots.txt that says the same to every robot, and nothing else."""
        lines = ["User-agent: *", *map(str, self._rules)]
        if self.crawl_delay is not None:
            lines.append(f"Crawl-delay: {self.crawl_delay}")
        if rate := self.request_rate:
            lines.append(f"Request-rate: {rate.requests}/{rate.seconds}")
        return "\n".join([*lines, *(f"Sitemap: {sitemap}" for sitemap in self.sitemaps)])

    def _deciding(self, url: str) -> _Rule | None:
        if not self._rules or urlsplit(url).path == "/robots.txt":
            return None
        for rules, matcher in self._matchers:
            if not matcher.can_fetch(url, "*"):
                return next(rule for rule in rules if not _matcher(rule).can_fetch(url, "*"))
        return None

    @cached_property
    def _matchers(self) -> list[tuple[tuple[_Rule, ...], Protego]]:
        """The ranked rules in runs, so that one question rules out a whole run."""
        starts = range(0, len(self._rules), _RULES_PER_MATCHER)
        runs = [self._rules[start : start + _RULES_PER_MATCHER] for start in starts]
        return [(run, _matcher(*run)) for run in runs]


@lru_cache(maxsize=256)
def _matcher(*rules: _Rule) -> Protego:
    """Refuses exactly the URLs that any of the rules match."""
    return _protego("\n".join(f"Disallow: {rule.pattern}" for rule in rules))


def _protego(lines: str) -> Protego:
    return Protego.parse(f"User-agent: *\n{lines}")


def _seconds(value: str) -> float | None:
    """Also "0,5" and "10 seconds", which are plain enough to obey."""
    match = re.match(r"(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?", value)
    seconds = float(match[0].replace(",", ".")) if match else math.inf
    return seconds if math.isfinite(seconds) else None


def _first_500_kib(body: bytes) -> bytes:
    if len(body) <= MAX_BYTES:
        return body
    # Half a line could say the opposite of the whole.
    return body[: max(body.rfind(end, 0, MAX_BYTES + 1) for end in (b"\n", b"\r")) + 1]


def _lines(text: str) -> list[tuple[str, str]]:
    lines = []
    for line in re.split(r"\r\n?|\n", text):
        if match := _LINE.match(line.partition("#")[0]):
            # A letter that was not UTF-8 may be any, so that its rule still holds.
            value = printable(match[2].strip().replace("\ufffd", "*")).strip()
            lines.append((_FIELDS[match[1][0].casefold()], value))
        elif not line.strip():
            lines.append(("blank", ""))
    return lines


def _our_group(lines: list[tuple[str, str]], token: str) -> list[tuple[str, str]]:
    """The lines of every group that names the token, else of every group for "*"."""
    groups: dict[str, list[tuple[str, str]]] = {}
    ours = _product(token)
    agents: set[str] = set()
    in_body, has_delay = True, False
    for name, value in lines:
        if name == "agent":
            if in_body:
                agents, in_body, has_delay = set(), False, False
            for agent in {_product(value)} & {ours, "*"}:
                agents.add(agent)
                groups.setdefault(agent, [])
        elif name == "blank":
            # Section 2.2.4 lets no other record end a list of agents. A delay followed by a blank
            # line does here, or "*: go slowly" would inherit the next robot's "Disallow: /".
            in_body |= has_delay
        elif name != "sitemap":
            in_body |= name in ("Allow", "Disallow")
            has_delay |= name in ("delay", "rate")
            for agent in agents:
                groups[agent].append((name, value))
    return groups.get(ours, groups.get("*", []))


def _product(value: str) -> str:
    match = re.match(r"\*(?=\s|$)|[A-Za-z_-]*", value)
    return match[0].lower() if match else ""
