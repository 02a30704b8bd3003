"""The personal page: a reader's own front page, rendered on the server."""
