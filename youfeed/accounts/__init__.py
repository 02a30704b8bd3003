"""Who may come in: passwords and sessions; and exporting and erasing a user."""
