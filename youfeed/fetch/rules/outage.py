"""Tells our own network's failure from a site's."""

from collections import OrderedDict
from datetime import datetime, timedelta

_HOSTS_REMEMBERED = 40
_FEWEST_FAILING = 3
# A feed that has failed this often is broken by itself, and says nothing about us.
CHRONIC = 3


class Reachability:
    """Whether the hosts that were tried last could be reached."""

    def __init__(self, memory: float) -> None:
        self._memory = timedelta(seconds=memory)
        self._latest: OrderedDict[str, tuple[datetime, bool]] = OrderedDict()

    def note(self, host: str, now: datetime, *, reached: bool) -> None:
        self._latest.pop(host, None)
        self._latest[host] = (now, reached)
        if len(self._latest) > _HOSTS_REMEMBERED:
            self._latest.popitem(last=False)

    def is_our_fault(self, now: datetime) -> bool:
        recent = [reached for at, reached in self._latest.values() if now - at <= self._memory]
        failing = recent.count(False)
        return failing >= _FEWEST_FAILING and 2 * failing > len(recent)
