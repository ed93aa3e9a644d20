"""Counting errors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

GAME_LEVELS = (1, 2, 3)
CROWD_SIZE_EDGES = (0, 1, 101, 501, 1001, 5001)


def count_errors(predicted: ArrayLike, labelled: ArrayLike) -> dict[str, float | None]:
    """MAE, RMSE, mean signed error, and NAE. NAE leaves out empty images, as NWPU's does."""
    truth = np.asarray(labelled, float)
    errors = np.asarray(predicted, float) - truth
    relative = np.abs(errors[truth > 0]) / truth[truth > 0]
    return {
        "mae": float(np.abs(errors).mean()),
        "rmse": float(np.sqrt(np.square(errors).mean())),
        "nae": float(relative.mean()) if len(relative) else None,
        "bias": float(errors.mean()),
    }


def validation_errors(pairs: Sequence[tuple[float, float]]) -> dict[str, float]:
    """Of predicted and labelled counts. There are none without validation data."""
    errors = count_errors(*np.transpose(pairs)) if pairs else {}
    return {name: error for name, error in errors.items() if name != "nae" and error is not None}


def best_factor(predicted: ArrayLike, labelled: ArrayLike) -> float:
    """The factor on the predictions that gives the least MAE: a weighted median of the ratios."""
    weights = np.maximum(predicted, 1e-9)
    return float(np.quantile(np.divide(labelled, weights), 0.5, weights=weights, method="inverted_cdf"))


def errors_by_crowd_size(predicted: ArrayLike, labelled: ArrayLike) -> list[dict[str, object]]:
    predicted, labelled = np.asarray(predicted), np.asarray(labelled)
    rows: list[dict[str, object]] = []
    for least, limit in zip(CROWD_SIZE_EDGES, (*CROWD_SIZE_EDGES[1:], np.inf), strict=True):
        if (chosen := (labelled >= least) & (labelled < limit)).any():
            heads = f"{least}+" if limit == np.inf else f"{least}-{limit - 1}" if least else "0"
            errors = count_errors(predicted[chosen], labelled[chosen])
            rows.append({"heads": heads, "images": int(chosen.sum()), **errors})
    return rows


def rebin(
    density: np.ndarray, stride: int, shape_hw: tuple[int, int], bins_hw: tuple[int, int]
) -> np.ndarray:
    """Share a map's mass out over an even grid on its image, by area. The sum stays the same."""
    for axis, (side_px, bins) in enumerate(zip(shape_hw, bins_hw, strict=True)):
        cell_edges_px = np.minimum(np.arange(density.shape[axis] + 1) * stride, side_px)
        bin_edges_px = np.linspace(0, side_px, bins + 1)
        lines = np.moveaxis(density, axis, -1)
        shared = np.empty((len(lines), bins), np.float32)
        for line, out in zip(lines, shared, strict=True):
            mass_below = np.concatenate([[0], line.cumsum(dtype=float)])
            out[:] = np.diff(np.interp(bin_edges_px, cell_edges_px, mass_below))
        density = np.moveaxis(shared, -1, axis)
    return density


def game(
    density: np.ndarray, stride: int, shape_hw: tuple[int, int], points_xy: np.ndarray, level: int
) -> float:
    """GAME(level) of one image: absolute count errors, summed over a 2^level x 2^level grid."""
    bins = 2**level
    truth = np.histogram2d(points_xy[:, 1], points_xy[:, 0], bins, [(0, side) for side in shape_hw])[0]
    return float(np.abs(rebin(density, stride, shape_hw, (bins, bins)) - truth).sum())
