"""The JSON API: a file a topic, each with its routes and its own models."""
