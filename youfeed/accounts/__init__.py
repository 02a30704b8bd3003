"""Who may come in: passwords, invitations and sessions; and exporting and erasing a user."""
