"""The Google Reader API, which RSS apps sync with.

It has no specification. Where FreshRSS and Miniflux differ, we take what either of them takes.
"""

from youfeed.web.apps import access, marks, streams, subscriptions

# The last of `access.routes` takes whatever is left.
routes = [*streams.routes, *marks.routes, *subscriptions.routes, *access.routes]
