"""`check` and `robots`: one-off looks at a site, for its webmaster or our operator."""
