"""Entries: which is which, storing them, and how long they are kept."""
