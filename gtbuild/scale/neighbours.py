"""Distances between heads, and the sizes that the field derives from them."""

import numpy as np

# At the usual sigma ratio of 0.3 this is the usual fixed kernel of 15 px.
FIXED_SIZE_PX = 50.0
MIN_SIZE_PX = 1.0


def nearest_others(points_xy: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, min(k, N - 1)) distances and indices of each point's neighbours, nearest first."""
    from scipy.spatial import KDTree  # The neighbour rule does without this import.

    k = min(k, len(points_xy) - 1)
    if k < 1:
        return np.empty((len(points_xy), 0)), np.empty((len(points_xy), 0), np.intp)
    tree = KDTree(points_xy, balanced_tree=False, compact_nodes=False)
    distances_px, indices = tree.query(points_xy, k + 1)
    return distances_px[:, 1:], indices[:, 1:]


def mean_neighbour_distance(points_xy: np.ndarray, k: int = 3) -> np.ndarray:
    """Mean distance to the k nearest other heads, or to all if fewer. A lone head gets FIXED_SIZE_PX."""
    from gtbuild.scale.spacing import nearest_distances  # Fixed sizes do without numba.

    if len(points_xy) < 2:
        return np.full(len(points_xy), FIXED_SIZE_PX)
    return nearest_distances(points_xy, min(k, len(points_xy) - 1)).mean(axis=1)


def sizes_from_neighbours(points_xy: np.ndarray) -> np.ndarray:
    """CSRNet's rule: its sigma is 0.3 x this size."""
    return np.maximum(mean_neighbour_distance(points_xy), MIN_SIZE_PX)
