"""The watershed of the heads' distance transform, on head patches.

Flooding that transform from the heads gives each pixel to its nearest head. So the walls between the
basins follow from the distances to a few neighbours, and no flood has to be run. Each head's distances
are counted in its own size, so that a small head does not take half of a large one.
"""

import numpy as np

# A pixel with less ownership than this is twice as far from the head as from a rival, and never the head's.
MIN_OWNERSHIP = 0.2
_NO_RIVAL = 1e6


def ownership(
    centres_xy: np.ndarray,
    sizes_px: np.ndarray,
    rivals_xy: np.ndarray,
    rival_sizes_px: np.ndarray,
    offsets_xy: np.ndarray,
    shape_hw: tuple[int, int],
) -> np.ndarray:
    """Return (pixels, N): 1 deep in a head's basin, 0.5 on its wall, and 0 on a rival or off the photo.

    The rivals of the N heads are (N, K, 2) and (N, K). `offsets_xy` is (pixels, 2), in head sizes.
    """
    squared_own = np.square(offsets_xy).sum(axis=1, keepdims=True)
    # |offset - rival|² is linear in these four terms, so one matrix product gives it for every pixel.
    terms = np.hstack([squared_own, offsets_xy, np.ones_like(squared_own)])
    rival_x, rival_y = ((rivals_xy - centres_xy[:, None]) / sizes_px[:, None, None]).T  # (K, N) each
    factors = np.stack([np.ones_like(rival_x), -2 * rival_x, -2 * rival_y, rival_x**2 + rival_y**2], axis=1)
    factors *= np.square(sizes_px / rival_sizes_px.T)[:, None]
    squared_rival = (terms @ factors.astype(np.float32)).min(axis=0, initial=_NO_RIVAL)
    shares = squared_rival / (squared_rival + squared_own)

    first_xy = -centres_xy / sizes_px[:, None]
    last_xy = (shape_hw[::-1] - centres_xy) / sizes_px[:, None]
    reach = np.abs(offsets_xy).max()
    near_border = np.flatnonzero(((first_xy > -reach) | (last_xy < reach)).any(axis=1))
    for axis in range(2):
        offsets = offsets_xy[:, axis, None]
        shares[:, near_border] *= (offsets >= first_xy[near_border, axis]) & (
            offsets < last_xy[near_border, axis]
        )
    return shares
