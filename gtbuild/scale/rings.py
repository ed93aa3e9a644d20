"""Log-polar views of heads: a change of head size is a shift along the rings.

Candidate sizes and ring diameters lie on one scale, so ring c is the outline of a head of candidate size c.
"""

import numpy as np

from gtbuild.scale.pyramid import Pyramid, sample

ANGLES = 16
LOG_STEP = np.log(2) / 3
# The sizes that a head may have: from 1 px to about 1,300 px, with 2.5 px as candidate 4.
CANDIDATE_LOG_SIZES = np.log(2.5) + LOG_STEP * np.arange(-4, 28)
# However close its neighbours are, a head may be this large.
ALWAYS_POSSIBLE_PX = 9.0
# Hardly any head is larger than this many mean distances to its three neighbours.
MAX_SIZE_IN_SPACINGS = 2.2
# A ring is read from a pyramid level whose pixels are at most this many radii wide.
RING_BLUR = 0.45
_FAR_PX = 1e4
_MIN_GAP_PX = 0.5

_TURNS = 2 * np.pi * (np.arange(ANGLES) + 0.5) / ANGLES
# Clockwise from the top, so that a mirror image reverses the order.
_CIRCLE_XY = np.stack([np.sin(_TURNS), -np.cos(_TURNS)], axis=1)


def neighbour_gaps(distances_px: np.ndarray) -> np.ndarray:
    """(2, N) log distances: to the nearest head, and the mean to three. Missing neighbours are far."""
    nearest_px = np.full((3, len(distances_px)), _FAR_PX, np.float32)
    nearest_px[: distances_px.shape[1]] = distances_px[:, :3].T
    gaps_px = np.stack([nearest_px[0], nearest_px.mean(axis=0)])
    return np.log(np.maximum(gaps_px, _MIN_GAP_PX))


def candidate_counts(log_gaps: np.ndarray, shape_hw: tuple[int, ...]) -> np.ndarray:
    """(N,): how many candidates, from the smallest up, are worth a look. The cue scores them in pairs."""
    largest = np.minimum(log_gaps[1] + np.log(MAX_SIZE_IN_SPACINGS), np.log(max(shape_hw[:2])))
    counts = np.searchsorted(CANDIDATE_LOG_SIZES, np.maximum(largest, np.log(ALWAYS_POSSIBLE_PX)))
    return counts + counts % 2


def sample_rings(pyramid: Pyramid, points_xy: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Return (stop - first, ANGLES, 3, N) colours on the rings `first` to `stop - 1` around each point."""
    radii_px = np.exp(CANDIDATE_LOG_SIZES[0] + LOG_STEP * np.arange(first, stop)) / 2
    return sample(pyramid, points_xy, radii_px[:, None].repeat(len(points_xy), axis=1), _CIRCLE_XY, RING_BLUR)
