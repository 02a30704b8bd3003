"""How far apart turns must be for a server never to see more than the promised rate."""

from youfeed.units import MINUTE

# A request must leave this soon after its turn was asked for, or the turn is void.
SLACK = 0.08
# For the network, which may hold up one request and not the next.
MARGIN = 0.05
LONGEST_CRAWL_DELAY = 15 * MINUTE
OPEN_PER_HOST = 2
OPEN_PER_ADDRESS = 8


def spacing(rate: float, crawl_delay: float = 0) -> float:
    """Seconds between turns.

    With n a second allowed, any n + 1 requests must span over a second, even if the first is as
    late as it may be and the last is on time.
    """
    lateness = SLACK + MARGIN
    by_rate = (1 + lateness) / int(rate) if rate >= 1 else 1 / rate + lateness
    by_site = min(crawl_delay, LONGEST_CRAWL_DELAY) + lateness if crawl_delay else 0
    return max(by_rate, by_site)
