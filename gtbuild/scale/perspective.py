"""What the other heads of a photo say about each head's size."""

import numpy as np

# How much heads at one place differ, and how far places stray from the photo's trend, in log size.
HEAD_SPREAD = 0.12
PLACE_SPREAD = 0.12
# One over the variance expected of each trend term: 1, y, x, y y and x y.
RIDGE = np.diag([1e-6, 1.0, 3.0, 3.0, 5.0])
# Rounds of iteratively reweighted least squares.
TREND_ROUNDS = 3
# Depth changes faster down a photo than across it, so a step in y counts as this many steps in x.
DEPTH_PER_Y = 2
# A neighbour's vote is halved at the typical distance of this many nearest ones.
CLOSE_NEIGHBOURS = 4


def perspective_field(
    points_xy: np.ndarray, log_sizes: np.ndarray, variances: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) mean and variance of each log size, as predicted without that head's own estimate.

    The mean is a trend over the photo, plus what the (N, K) neighbours have over that trend.
    """
    noise = variances + HEAD_SPREAD**2
    residuals, trend_variances, leverages = _fit_trend(points_xy, log_sizes, noise + PLACE_SPREAD**2)
    leave_one_out = 1 / np.maximum(1 - leverages, 1e-6)
    local_means, local_variances = _local_residuals(points_xy, residuals, noise, neighbours)
    means = log_sizes - residuals * leave_one_out + local_means
    field_variances = HEAD_SPREAD**2 + local_variances + trend_variances * leave_one_out
    return means.astype(np.float32), field_variances.astype(np.float32)


def _fit_trend(
    points_xy: np.ndarray, log_sizes: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Robust ridge regression. Return each head's residual, the trend's variance there, and its leverage."""
    centred = points_xy - points_xy.mean(axis=0)
    x, y = centred.T / (centred.std() + 1)
    terms = np.array([np.ones(len(x)), y, x, y * y, x * y])  # (5, N)
    next_weights = 1 / noise
    for _ in range(TREND_ROUNDS):
        weights = next_weights
        weighted = terms * weights
        covariance = np.linalg.inv(weighted @ terms.T + RIDGE)
        residuals = log_sizes - covariance @ (weighted @ log_sizes) @ terms
        next_weights = _robust_weights(residuals, noise)
    trend_variances = (covariance @ terms * terms).sum(axis=0)
    return residuals, trend_variances, trend_variances * weights


def _local_residuals(
    points_xy: np.ndarray, residuals: np.ndarray, noise: np.ndarray, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The robust mean of the neighbours' residuals, and its variance."""
    others = np.ascontiguousarray(neighbours.T)  # (K, N)
    x, y = points_xy.T.astype(np.float32)
    squared_gaps = np.square(x[others] - x) + np.square(DEPTH_PER_Y * (y[others] - y))
    typical = squared_gaps[:CLOSE_NEIGHBOURS].sum(axis=0) / CLOSE_NEIGHBOURS + 1
    nearness = 1 / (1 + squared_gaps / typical)
    their_residuals = residuals.astype(np.float32)[others]
    their_noise = noise[others]

    def vote(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variances = 1 / (weights.sum(axis=0) + PLACE_SPREAD**-2)
        return (weights * their_residuals).sum(axis=0) * variances, variances

    first_means, _ = vote(nearness / their_noise)
    return vote(nearness * _robust_weights(their_residuals - first_means, their_noise))


def _robust_weights(residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Student's t with four degrees of freedom: far-off values lose their say."""
    return 5 / (4 * variances + residuals**2)
