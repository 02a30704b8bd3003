"""This feature's SQL, which only its own files import."""
