"""Public data sets with several cameras."""
