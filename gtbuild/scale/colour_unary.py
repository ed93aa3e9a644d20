"""Each pixel's log odds of being the head, with no fitted terms: from its place and its colour."""

import numpy as np

from gtbuild.scale.patches import PatchGrid

COLOUR_WEIGHT = 0.75
# The standard deviation of a head's true outline around the expected one, in log radius.
OUTLINE_SPREAD = 0.25
# A logistic curve with this slope is close to the distribution function of the standard normal.
PROBIT_SLOPE = 1.7
MAX_COLOUR_LOG_ODDS = 2.0
# A variance, in grey levels squared, so that a flat patch has no telling colours.
COLOUR_NOISE = 25.0


def colour_log_odds(colours: np.ndarray, ownership: np.ndarray, grid: PatchGrid) -> np.ndarray:
    """Return (pixels, N) log odds for (pixels, 3, N) colours. The watershed only bars pixels, later on."""
    by_distance = -PROBIT_SLOPE / OUTLINE_SPREAD * np.log(grid.radii)
    inside = grid.radii[:, 0] < 1
    by_colour = _log_likelihood(colours, inside) - _log_likelihood(colours, ~inside)
    by_colour = by_colour.clip(-MAX_COLOUR_LOG_ODDS, MAX_COLOUR_LOG_ODDS)
    return by_distance + COLOUR_WEIGHT * by_colour


def _log_likelihood(colours: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(pixels, N): each colour under a Gaussian fitted to the member pixels of its patch."""
    squares = np.square(colours - colours[members].mean(axis=0))
    variances = squares[members].mean(axis=0) + COLOUR_NOISE
    return -0.5 * ((squares / variances).sum(axis=1) + np.log(variances).sum(axis=0))
