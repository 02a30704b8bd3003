"""Feeds: their records, how they are found and polled, and how they move and merge."""
