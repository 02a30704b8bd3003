"""Grouping entries by the event that they report."""
