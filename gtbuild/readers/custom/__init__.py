"""A user's own photos, labelled in whatever tool they had. `docs/own-data.md` has the rules."""
