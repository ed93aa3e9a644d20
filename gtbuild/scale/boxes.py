"""Head sizes from drawn boxes, some of which may be empty."""

import numpy as np

from gtbuild.scale.neighbours import sizes_from_neighbours

NEARBY_BOXES = 3


def sizes_from_boxes(points_xy: np.ndarray, box_sizes: np.ndarray) -> np.ndarray:
    """Return (N,) sizes. An entry <= 0 takes the median of the nearest boxes, or the neighbour rule."""
    sizes_px = np.array(box_sizes, np.float64)
    drawn = np.isfinite(sizes_px) & (sizes_px > 0)
    if drawn.all():
        return sizes_px
    if not drawn.any():
        return sizes_from_neighbours(points_xy)
    from scipy.spatial import KDTree  # Few builds come this far, and the import is slow.

    ranks = np.arange(min(NEARBY_BOXES, int(drawn.sum()))) + 1
    _, nearby = KDTree(points_xy[drawn]).query(points_xy[~drawn], ranks)
    sizes_px[~drawn] = np.median(sizes_px[drawn][nearby], axis=1)
    return sizes_px
