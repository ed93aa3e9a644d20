"""Normalised coordinates, and carrying points and maps through a homography."""

from enum import IntEnum

import cv2
import numpy as np

OUTSIDE = -10.0  # A normalised coordinate far outside any view.
# The paper's matrix for views that do not overlap. It takes every point to (OUTSIDE, OUTSIDE).
DUMMY = np.array([[0.0, 0.0, OUTSIDE], [0.0, 0.0, OUTSIDE], [0.0, 0.0, 1.0]])
_SMALLEST_DEPTH = 1e-12
_FARTHEST_SAMPLE = 3  # Normalised. OpenCV's sampling overflows on huge coordinates.


class Status(IntEnum):
    """All but FITTED come with the dummy matrix. Only the first two are ground truth for equation 2."""

    FITTED = 0
    NO_OVERLAP = 1
    TOO_FEW_PAIRS = 2
    DEGENERATE = 3


def normalise(points_xy: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    """From (..., 2) pixels to 2x / W - 1 and 2y / H - 1."""
    return 2 * points_xy.astype(np.float64) / shape_hw[::-1] - 1


def to_pixels(normalised_xy: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    """The inverse of `normalise`."""
    return (normalised_xy + 1) / 2 * shape_hw[::-1]


def pixels_per_unit(shape_hw: tuple[int, int]) -> np.ndarray:
    """(2,): the pixels that one normalised unit spans in x and in y."""
    return np.divide(shape_hw[::-1], 2)


def transfer(normalised_xy: np.ndarray, H_i_to_j: np.ndarray) -> np.ndarray:
    """Carry (..., 2) points to view j. Those behind camera j land far outside it, not mirrored into it."""
    projected = normalised_xy @ H_i_to_j[:, :2].T + H_i_to_j[:, 2]
    depth = projected[..., 2:]
    landed = np.full(normalised_xy.shape, OUTSIDE)
    return np.divide(projected[..., :2], depth, out=landed, where=depth > _SMALLEST_DEPTH)


def warp(map_j: np.ndarray, H_i_to_j: np.ndarray) -> np.ndarray:
    """Bring view j's (h, w) map or (h, w, c) image onto view i, with zeros where j does not look."""
    shape_hw = (map_j.shape[0], map_j.shape[1])
    rows, columns = np.indices(shape_hw)
    centres_xy = np.stack([columns, rows], axis=-1) + 0.5
    in_view_j = transfer(normalise(centres_xy, shape_hw), H_i_to_j)
    in_view_j = np.clip(in_view_j, -_FARTHEST_SAMPLE, _FARTHEST_SAMPLE)
    # Rounding away the last bits makes the identity return its input exactly.
    grid = (to_pixels(in_view_j, shape_hw) - 0.5).round(6).astype(np.float32)
    values = map_j if map_j.dtype == np.uint8 else map_j.astype(np.float32)
    return cv2.remap(values, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_CONSTANT)
