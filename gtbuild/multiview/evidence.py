"""How well a homography explains two cameras' heads when nobody has paired them.

Evidence is the natural logarithm of a likelihood ratio: the homography against chance. Homographies
here act on pixels. Errors are Sampson distances, which allow for noise in both pictures. That matters for
a camera near head height, where one pixel up or down is many pixels in the other camera.
"""

import numba
import numpy as np

# How far a head may lie from where a homography puts it, in pixels of a picture of `WIDTH_PX`. The noise
# is not known beforehand: people differ in height, and trackers in precision. So each level is tried.
WIDTH_PX = 640
NOISE_LEVELS_PX = np.array([0.5, 1.0, 2.0, 4.0, 8.0])
SEEN_SHARE = 0.8  # Of the people in a camera's field of view, its tracker is taken to report this share.
_SMALLEST_DEPTH = 1e-30  # A point with a smaller denominator is behind the target camera.
_FAR_AWAY = 1e12  # A squared distance. Fast floating-point code may not use infinity.


@numba.njit(cache=True, fastmath=True, inline="always")
def sampson(H: np.ndarray, x: float, y: float, u: float, v: float) -> tuple[float, float]:
    """The squared distance of the pair (x, y) -> (u, v) from H, and how much H widens the noise's area."""
    depth = H[2, 0] * x + H[2, 1] * y + H[2, 2]
    if depth < _SMALLEST_DEPTH:
        return _FAR_AWAY, 1.0
    error_u = H[0, 0] * x + H[0, 1] * y + H[0, 2] - u * depth
    error_v = H[1, 0] * x + H[1, 1] * y + H[1, 2] - v * depth
    # The errors' derivatives by x and y, and from them the errors' covariance under unit noise.
    u_by_x = H[0, 0] - u * H[2, 0]
    u_by_y = H[0, 1] - u * H[2, 1]
    v_by_x = H[1, 0] - v * H[2, 0]
    v_by_y = H[1, 1] - v * H[2, 1]
    variance_u = u_by_x**2 + u_by_y**2 + depth**2
    variance_v = v_by_x**2 + v_by_y**2 + depth**2
    covariance = u_by_x * v_by_x + u_by_y * v_by_y
    determinant = max(variance_u * variance_v - covariance**2, depth**4)
    squared = variance_v * error_u**2 - 2 * covariance * error_u * error_v + variance_u * error_v**2
    return min(squared / determinant, _FAR_AWAY), np.sqrt(determinant) / depth**2


@numba.njit(cache=True, fastmath=True, inline="always")
def likelihood(squared_px: float, widening: float, noise_px: float) -> float:
    """The density of an error, per square pixel. Student's t with 4 degrees of freedom has long tails."""
    return 1 / (2 * np.pi * noise_px**2 * widening * (1 + squared_px / (4 * noise_px**2)) ** 3)


@numba.njit(cache=True, fastmath=True)
def pair_likelihoods(
    H: np.ndarray, source_xy: np.ndarray, target_xy: np.ndarray, noise_px: float
) -> np.ndarray:
    """`likelihood` for the pairs that the rows of two (N, 2) arrays make."""
    likelihoods = np.empty(len(source_xy))
    for n in range(len(source_xy)):
        squared_px, widening = sampson(H, source_xy[n, 0], source_xy[n, 1], target_xy[n, 0], target_xy[n, 1])
        likelihoods[n] = likelihood(squared_px, widening, noise_px)
    return likelihoods


@numba.njit(cache=True, fastmath=True)
def nearest_heads(
    homographies: np.ndarray,
    source_xy: np.ndarray,
    candidates: np.ndarray,
    target_xy: np.ndarray,
    chance_density: np.ndarray,
    field_of_view: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Under each of K homographies, find the nearest target head for each of N source heads.

    Source head n may pair with the target heads from `candidates[n, 0]` up to `candidates[n, 1]`.
    Returns those heads (K, N), and the evidence (K, N, levels) that each source head gives. One that lands
    outside the target's field of view has the head -1, and gives no evidence either way.
    """
    nearest = np.full((len(homographies), len(source_xy)), -1)
    evidence = np.zeros((len(homographies), len(source_xy), len(NOISE_LEVELS_PX)), np.float32)
    height, width = field_of_view.shape
    for k, H in enumerate(homographies):
        for n in range(len(source_xy)):
            x = source_xy[n, 0]
            y = source_xy[n, 1]
            depth = H[2, 0] * x + H[2, 1] * y + H[2, 2]
            if depth < _SMALLEST_DEPTH or candidates[n, 0] == candidates[n, 1]:
                continue
            column = (H[0, 0] * x + H[0, 1] * y + H[0, 2]) / depth
            row = (H[1, 0] * x + H[1, 1] * y + H[1, 2]) / depth
            if not (0 <= column < width and 0 <= row < height and field_of_view[int(row), int(column)]):
                continue
            least = 2 * _FAR_AWAY
            its_widening = 1.0
            for head in range(candidates[n, 0], candidates[n, 1]):
                squared_px, widening = sampson(H, x, y, target_xy[head, 0], target_xy[head, 1])
                if squared_px < least:
                    least = squared_px
                    its_widening = widening
                    nearest[k, n] = head
            for level, noise_px in enumerate(NOISE_LEVELS_PX):
                ratio = likelihood(least, its_widening, noise_px) / chance_density[nearest[k, n], level]
                evidence[k, n, level] = np.log(1 - SEEN_SHARE + SEEN_SHARE * ratio)
    return nearest, evidence
