"""A density map on another grid."""

import numpy as np


def rebin(
    density: np.ndarray, stride: int, shape_hw: tuple[int, int], bins_hw: tuple[int, int]
) -> np.ndarray:
    """Share out an (h, w) map over an even grid of `bins_hw` on its image, by area. The sum stays."""
    for axis, (side_px, bins) in enumerate(zip(shape_hw, bins_hw, strict=True)):
        cell_edges_px = np.minimum(np.arange(density.shape[axis] + 1) * stride, side_px)
        bin_edges_px = np.linspace(0, side_px, bins + 1)
        lines = np.moveaxis(density, axis, -1)
        binned = np.empty((len(lines), bins), np.float32)
        for index, line in enumerate(lines):
            mass_before_edge = np.concatenate([[0], line.cumsum(dtype=float)])
            binned[index] = np.diff(np.interp(bin_edges_px, cell_edges_px, mass_before_edge))
        density = np.moveaxis(binned, -1, axis)
    return density
