"""The operator's pages: a module a topic, each of which calls a service and shows its answer."""
