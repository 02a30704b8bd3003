"""Webhooks, which tell the operator's app of changes, and the alerts that users save.

`matcher` fires alerts, also into the outbox, and `sender` delivers what is there.
"""
