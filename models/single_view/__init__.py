"""Counting people in one photo: losses, recipes, and training, evaluation and prediction."""
