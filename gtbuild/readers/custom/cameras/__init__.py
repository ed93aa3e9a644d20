"""A user's own cameras: their labels, and their photos or videos."""
