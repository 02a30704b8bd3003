"""The HTTP server. A handler reads its request, calls a feature and answers."""
