"""The HTTP server: the API, the dashboard and the public pages."""
