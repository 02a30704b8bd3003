"""The gate, through which every request to a site passes, and what it remembers of hosts."""
