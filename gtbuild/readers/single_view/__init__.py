"""Public data sets with one view of each crowd."""
