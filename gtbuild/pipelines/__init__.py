"""The two jobs: a photo to an entry, and a frame or scene to an entry."""
