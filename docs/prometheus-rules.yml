# Alert rules for Prometheus. The scrape job is expected to be named youfeed.
groups:
  - name: youfeed
    rules:
      - alert: YoufeedUnreachable
        expr: up{job="youfeed"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: youfeed or its database does not answer. /readyz says which.
      - alert: YoufeedCannotStore
        expr: youfeed_database_trouble == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database cannot store ({{ $labels.cause }}), so nothing is polled.
      - alert: YoufeedNoWorker
        expr: youfeed_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
      - alert: YoufeedBehindSchedule
        expr: youfeed_overdue_feeds > 0.01 * scalar(max(youfeed_feeds{state="active"}))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over one feed in a hundred is late. youfeed status names crowded hosts.
      - alert: YoufeedFeedChangedHands
        expr: youfeed_feed_warnings{code="changed_hands"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A feed seems to have a new owner. youfeed feeds --warning changed_hands names it.
      - alert: YoufeedShortage
        expr: increase(youfeed_our_troubles_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests wait or fail through our own fault ({{ $labels.shortage }}).
      - alert: YoufeedOverloaded
        expr: increase(youfeed_shed_requests_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API is turning requests away. Add a process with run --api-only.
      - alert: YoufeedClockStepped
        expr: increase(youfeed_clock_steps_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A clock has jumped. A step forward ends pauses early.
      - alert: YoufeedStoriesBehind
        expr: youfeed_story_lag_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: New entries wait over a minute for their story.
      - alert: YoufeedWebhookBehind
        expr: youfeed_webhook_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Webhook {{ $labels.webhook }} is behind. youfeed webhooks shows its last error.
