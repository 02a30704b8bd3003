"""The Google Reader API, which RSS apps sync with.

It has no specification. Where FreshRSS and Miniflux differ, we take what either of them takes.
"""

from youfeed.server.greader import access, marks, streams, subscriptions
from youfeed.server.overload import Traffic
from youfeed.server.routing import Mount, anyone

MOUNTS = [
    Mount(access.login_routes, anyone),
    Mount([*access.reads, *streams.reads, *subscriptions.reads], access.guard(Traffic.SYNC)),
    Mount([*marks.writes, *subscriptions.writes, *access.unknown], access.guard(Traffic.WRITE)),
]
