"""Stories: the entries that report one event.

The grouper is in `grouping`, and only a process that groups imports it.
"""
