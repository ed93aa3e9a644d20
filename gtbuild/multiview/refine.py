"""Refining a homography under a soft robust loss.

Heads are not on one plane, so honest errors have long tails: a hard inlier threshold picks one slice of
the crowd. The Cauchy loss keeps them all, and leaves swapped ids almost no pull. SciPy's `least_squares`
gives the same fit, but too slowly for the 9,900 pairs of a scene with 100 cameras.
"""

import numba
import numpy as np

SCALE_OVER_MEDIAN_ERROR = 5.0
_STEPS = 12
_SMALLEST_SCALE_PX = 0.05
_SMALLEST_GAIN = 1e-4  # In mean loss. A step that changes less ends the search.
_LARGEST_ERROR = 1e3  # In scales. It stands in for the infinite error of a point behind the camera.
_FIRST_DAMPING = 1e-6
_LEAST_DAMPING = 1e-9


@numba.njit(cache=True)
def errors_px(H: np.ndarray, source: np.ndarray, target: np.ndarray, px_per_unit: np.ndarray) -> np.ndarray:
    """(N,): how far each of (N, 2) normalised points lands from its target; infinite behind the camera."""
    errors = np.full(len(source), np.inf)
    for n in range(len(source)):
        x = source[n, 0]
        y = source[n, 1]
        depth = H[2, 0] * x + H[2, 1] * y + H[2, 2]
        if depth > 0:
            across = ((H[0, 0] * x + H[0, 1] * y + H[0, 2]) / depth - target[n, 0]) * px_per_unit[0]
            down = ((H[1, 0] * x + H[1, 1] * y + H[1, 2]) / depth - target[n, 1]) * px_per_unit[1]
            errors[n] = np.sqrt(across * across + down * down)
    return errors


def refine(
    H: np.ndarray, source: np.ndarray, target: np.ndarray, px_per_unit: np.ndarray, largest_scale_px: float
) -> np.ndarray:
    """Levenberg-Marquardt on the error in the target view. The loss's scale follows the median error."""
    H = H / np.linalg.norm(H)
    damping = _FIRST_DAMPING
    errors = errors_px(H, source, target, px_per_unit)
    for _ in range(_STEPS):
        median = np.partition(errors, len(errors) // 2)[len(errors) // 2]
        scale = min(max(SCALE_OVER_MEDIAN_ERROR * median, _SMALLEST_SCALE_PX), largest_scale_px)
        weights = 1 / (1 + (errors / scale) ** 2)
        normal, gradient = _normal_equations(H, source, target, px_per_unit, weights)
        # The damping also pins the ninth entry, which only scales the matrix.
        step = np.linalg.solve(normal + np.diag(damping * normal.diagonal() + 1e-12), gradient)
        trial = H - step.reshape(3, 3)
        trial_errors = errors_px(trial, source, target, px_per_unit)
        gain = _cauchy_loss(errors, scale) - _cauchy_loss(trial_errors, scale)
        if gain > 0:
            H = trial / np.linalg.norm(trial)
            errors = trial_errors
            damping = max(damping / 10, _LEAST_DAMPING)
        else:
            damping *= 100
        if abs(gain) < _SMALLEST_GAIN:
            break
    return H


@numba.njit(cache=True)
def _cauchy_loss(errors: np.ndarray, scale: float) -> float:
    total = 0.0
    for error in errors:
        total += np.log1p(min(error / scale, _LARGEST_ERROR) ** 2)
    return total / len(errors)


@numba.njit(cache=True, fastmath=True)
def _normal_equations(
    H: np.ndarray, source: np.ndarray, target: np.ndarray, px_per_unit: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted J'J (9, 9) and J'r (9,), where J is the residuals' Jacobian by the entries of H."""
    normal = np.zeros((9, 9))
    gradient = np.zeros(9)
    jacobian = np.zeros(9)
    for n in range(len(source)):
        if weights[n] == 0:
            continue
        point = (source[n, 0], source[n, 1], 1.0)
        depth = H[2, 0] * point[0] + H[2, 1] * point[1] + H[2, 2]
        for axis in range(2):
            landed = (H[axis, 0] * point[0] + H[axis, 1] * point[1] + H[axis, 2]) / depth
            for k in range(3):
                jacobian[3 * axis + k] = point[k] / depth
                jacobian[3 * (1 - axis) + k] = 0.0
                jacobian[6 + k] = -landed * point[k] / depth
            weight = weights[n] * px_per_unit[axis] ** 2
            for row in range(9):
                gradient[row] += weight * jacobian[row] * (landed - target[n, axis])
                for column in range(9):
                    normal[row, column] += weight * jacobian[row] * jacobian[column]
    return normal, gradient
