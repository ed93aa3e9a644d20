"""How far from its camera each cell of a view is. Maps have the shape (h, w), and any unit."""

from collections.abc import Sequence

import cv2
import numpy as np

FARTHEST = 8.0  # In units of the scene's median distance.
MIN_HEADS = 30
_LEAST_VALID_DEPTH = 0.25  # As a share of the pixels.
_LEAST_DESCENT = 0.02  # The sine of a ray's angle below the horizon. Flatter rays never meet the ground.
_LEAST_ROW_RANGE = 0.1  # As a share of the height.
_ROW_GROUPS = 12
_HORIZON_ABOVE_PICTURE = 0.25  # As a share of the height.


def from_depth(depth: np.ndarray, shape: tuple[int, int]) -> np.ndarray | None:
    """Resize a depth map, with its gaps taken as far away. None if it is mostly gaps."""
    valid = np.isfinite(depth) & (depth > 0)
    if valid.mean() < _LEAST_VALID_DEPTH:
        return None
    filled = np.where(valid, depth, depth[valid].max())
    return cv2.resize(filled, shape[::-1], interpolation=cv2.INTER_AREA)


def from_calibration(
    K: np.ndarray, R: np.ndarray, t: np.ndarray, photo_shape_hw: tuple[int, int], shape: tuple[int, int]
) -> np.ndarray:
    """The length of each cell's ray to the ground, z = 0. Lens distortion is ignored."""
    cell_px = np.divide(photo_shape_hw, shape)
    rows, columns = (np.indices(shape) + 0.5) * cell_px[:, None, None]
    pixels_xy1 = np.stack([columns, rows, np.ones(shape)], axis=-1)
    rays = pixels_xy1 @ np.linalg.pinv(K).T @ R  # (h, w, 3), in the world's axes.
    descent = rays[..., 2] / np.linalg.norm(rays, axis=-1)
    # Data sets differ in where z points; the bottom of the picture always shows the ground.
    descent *= np.sign(descent[-1, shape[1] // 2])
    camera_height = abs((R.T @ t)[2])
    return camera_height / np.maximum(descent, _LEAST_DESCENT)


def from_heads(row_shares: np.ndarray, sizes_px: np.ndarray, shape: tuple[int, int]) -> np.ndarray | None:
    """From N heads' y / H and sizes. None if their sizes show no trend.

    On level ground, a head's size grows linearly with its row, and is proportional to 1 / distance.
    """
    if len(sizes_px) < MIN_HEADS or np.ptp(row_shares) < _LEAST_ROW_RANGE:
        return None
    groups = np.array_split(np.argsort(row_shares, kind="stable"), _ROW_GROUPS)
    rows = np.array([np.median(row_shares[group]) for group in groups], np.result_type(row_shares, sizes_px))
    sizes = np.array([np.median(sizes_px[group]) for group in groups], rows.dtype)
    if len(set(rows)) < 3:
        return None
    slope, intercept = np.polyfit(rows, sizes, 1, w=1 / np.maximum(sizes, 1e-6))
    if not (slope > 0 and sizes.min() > 0):
        return None
    # The line reaches zero at the horizon. Stop at four times the distance of the farthest heads.
    size_by_row = np.maximum(intercept + slope * _row_shares(shape), sizes.min() / 4)
    return _along_rows(1 / size_by_row, shape)


def from_rows(shape: tuple[int, int]) -> np.ndarray:
    """A guess for a camera of which nothing is known: the horizon lies a little above the picture."""
    return _along_rows(1 / (_row_shares(shape) + _HORIZON_ABOVE_PICTURE), shape)


def relative(maps: Sequence[np.ndarray]) -> np.ndarray:
    """(V, h, w) float32: maps of one unit over their common median, so that cameras stay comparable."""
    stack = np.stack(maps)
    median = max(np.median(stack), 1e-12)
    return np.minimum(stack / median, FARTHEST).astype(np.float32)


def _row_shares(shape: tuple[int, int]) -> np.ndarray:
    return (np.arange(shape[0]) + 0.5) / shape[0]


def _along_rows(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.repeat(values[:, None], shape[1], axis=1)
