"""The distances from each head to its nearest neighbours, without saying which those are.

For the heads of one photo, this sweep takes under half the time of SciPy's k-d tree, and spares its import.
"""

import numpy as np
from numba import njit

# Oblique, so that no row or column of heads has one place along it. Its length is just under 1, so a gap
# along it is less than the distance, even after rounding.
_SWEEP_XY = np.array([0.59, 0.8])


def nearest_distances(points_xy: np.ndarray, k: int) -> np.ndarray:
    """Return the (N, k) distances to each point's nearest others, rising. There must be over k points."""
    points = np.asarray(points_xy, np.float64)
    places = points @ _SWEEP_XY
    order = np.argsort(places)
    squared = np.full((len(points), k), np.inf)
    _sweep(points[order], places[order], order, squared)
    return np.sqrt(squared)


@njit(cache=True)
def _sweep(points: np.ndarray, places: np.ndarray, rows: np.ndarray, squared: np.ndarray) -> None:
    """Walk both ways from each of the sorted points, until no closer one can come. Fill in `squared`."""
    last = squared.shape[1] - 1
    for own in range(len(points)):
        nearest = squared[rows[own]]
        for step in range(-1, 2, 2):
            other = own + step
            while 0 <= other < len(points) and (places[other] - places[own]) ** 2 < nearest[last]:
                across = points[other, 0] - points[own, 0]
                down = points[other, 1] - points[own, 1]
                candidate = across * across + down * down
                if candidate < nearest[last]:
                    rank = last
                    while rank > 0 and nearest[rank - 1] > candidate:
                        nearest[rank] = nearest[rank - 1]
                        rank -= 1
                    nearest[rank] = candidate
                other += step
