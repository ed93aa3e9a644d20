"""Data sets with several cameras: the public layouts, and what all multi-view readers share."""
