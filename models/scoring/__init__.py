"""Scores for a paper: of runs and of other programs' predictions, alone or side by side."""
