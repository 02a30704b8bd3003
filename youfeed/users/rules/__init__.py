"""Pure rules about a user's own things."""
