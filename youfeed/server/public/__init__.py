"""What webmasters, verifiers and hubs reach without a token."""
