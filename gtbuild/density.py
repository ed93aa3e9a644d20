"""Heads to count-preserving density maps and their four bands."""

import math
from collections.abc import Sequence

import numba
import numpy as np
from numpy.typing import ArrayLike

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_PIXELS
from gtbuild.points import as_points, nearly_inside

BANDS = 4
DEFAULT_SIGMA_RATIO = 0.3
# A Gaussian is drawn out to this many sigmas, and then scaled to add up to 1.
REACH_SIGMAS = 4.0
# As `coverage`: there is no region.
_EVERYWHERE = np.empty((0, 0), np.float32)


def map_shape(shape_hw: Sequence[int], stride: int) -> tuple[int, int]:
    """The (rows, columns) of the map of an image. A partly covered cell counts."""
    return math.ceil(int(shape_hw[0]) / stride), math.ceil(int(shape_hw[1]) / stride)


def density_map(
    points_xy: ArrayLike, sigmas_px: ArrayLike, shape_hw: Sequence[int], stride: int = 1
) -> np.ndarray:
    """Draw one Gaussian per head, each adding exactly 1.

    `points_xy` is (N, 2) in pixels from the top-left corner, and `sigmas_px` is one number or (N,).
    Each cell of the (ceil(H / stride), ceil(W / stride)) float32 result holds the mass over that cell.
    A point more than 2 px outside the image is refused, since no cell could hold it.
    """
    points = as_points(points_xy)
    return _draw(points, sigmas_px, np.zeros(len(points), np.intp), 1, shape_hw, stride)[0]


def band_maps(
    points_xy: ArrayLike, sigmas_px: ArrayLike, band_index: ArrayLike, shape_hw: Sequence[int], stride: int
) -> np.ndarray:
    """Like `density_map`, with each head drawn into its own one of four maps: (4, h, w)."""
    points = as_points(points_xy)
    bands = np.array(band_index, np.intp)
    if bands.shape != (len(points),) or ((bands < 0) | (bands >= BANDS)).any():
        raise GtbuildError(f"band_index must hold a number from 0 to {BANDS - 1} for each head")
    return _draw(points, sigmas_px, bands, BANDS, shape_hw, stride)


def region_density_map(
    points_xy: np.ndarray, sigma_px: float, shape_hw: Sequence[int], stride: int, coverage: np.ndarray
) -> np.ndarray:
    """Like `density_map`, with each head's whole mass inside a region, so that masking keeps the count.

    `coverage` is (h, w): how much of each cell the region covers.
    """
    points = as_points(points_xy)
    return _draw(points, sigma_px, np.zeros(len(points), np.intp), 1, shape_hw, stride, coverage)[0]


def cell_coverage(region: np.ndarray, stride: int) -> np.ndarray:
    """The share of each map cell that an (H, W) bool region covers."""
    rows, columns = map_shape(region.shape, stride)
    height, width = region.shape
    padded = np.pad(region, ((0, rows * stride - height), (0, columns * stride - width)), "edge")
    return padded.reshape(rows, stride, columns, stride).mean(axis=(1, 3), dtype=np.float32)


def assign_bands(sizes_px: np.ndarray, edges_px: Sequence[float]) -> np.ndarray:
    """Band 0 holds the sizes below the first edge; a size on an edge belongs to the band above."""
    return np.searchsorted(edges_px, sizes_px, side="right").astype(np.uint8)


def quarter_bands(sizes_px: np.ndarray) -> np.ndarray:
    """Split one photo's heads into quarters by size. Equal sizes are split in label order."""
    bands = np.empty(len(sizes_px), np.uint8)
    bands[np.argsort(sizes_px, kind="stable")] = np.arange(len(bands)) * BANDS // max(len(bands), 1)
    return bands


def _draw(
    points: np.ndarray,
    sigmas_px: ArrayLike,
    layer: np.ndarray,
    layers: int,
    shape_hw: Sequence[int],
    stride: int,
    coverage: np.ndarray = _EVERYWHERE,
) -> np.ndarray:
    """Check the input, and return (layers, h, w) maps with each head drawn into its (N,) `layer`."""
    if len(shape_hw) != 2 or any(n < 1 or n != int(n) for n in (*shape_hw, stride)):
        raise GtbuildError(f"shape_hw {shape_hw} must be two positive integers, and stride {stride} one")
    height, width = map(int, shape_hw)
    stride = int(stride)
    if height * width > MAX_PIXELS:
        raise GtbuildError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")
    sigmas = np.array(sigmas_px, np.float64).reshape(-1)
    if len(sigmas) not in (1, len(points)) or not (np.isfinite(sigmas) & (sigmas > 0)).all():
        raise GtbuildError(f"sigmas_px must be one positive number, or one for each of {len(points)} heads")
    fits = nearly_inside(points, (height, width))
    if not fits.all():
        row = np.flatnonzero(~fits)[0]
        raise GtbuildError(
            f"point {row}, (x, y) = {tuple(points[row].tolist())}, is outside the {width} x {height} image; "
            "drop it, or check that points are (x, y) and the shape is (height, width)"
        )
    maps = np.zeros((layers, *map_shape(shape_hw, stride)), np.float32)
    if len(sigmas) != len(points):
        sigmas = np.full(len(points), sigmas[0])
    down = np.empty(maps.shape[1], np.float32)
    across = np.empty(maps.shape[2], np.float32)
    # The copy gives numba one array type, whether or not the caller's is read-only.
    _add_gaussians(maps, points.copy(), sigmas, layer, coverage, height, width, stride, down, across)
    return maps


@numba.njit(cache=True, nogil=True)
def _axis_masses(
    masses: np.ndarray, centre: float, sigma: float, length: int, stride: int
) -> tuple[int, int]:
    """Fill in the share of a 1-D Gaussian in each cell it reaches; return the first cell and how many."""
    centre = min(max(centre, 0.0), length - 1e-6)
    first = int(max(centre - REACH_SIGMAS * sigma, 0.0)) // stride
    last = int(min(centre + REACH_SIGMAS * sigma, length - 1.0)) // stride
    cells = last - first + 1
    # The mass below x is (1 + erf((x - centre) * per_px)) / 2. The limits keep that finite.
    per_px = math.sqrt(0.5) / min(max(sigma, 1e-9), 1e9)
    below = math.erf((first * stride - centre) * per_px)
    total = math.erf((min((last + 1) * stride, length) - centre) * per_px) - below
    for cell in range(cells):
        cell_end = min((first + cell + 1) * stride, length)
        up_to_end = math.erf((cell_end - centre) * per_px)
        masses[cell] = (up_to_end - below) / total
        below = up_to_end
    return first, cells


@numba.njit(cache=True, nogil=True)
def _add_gaussians(
    maps: np.ndarray,
    points: np.ndarray,
    sigmas: np.ndarray,
    layer: np.ndarray,
    coverage: np.ndarray,
    height: int,
    width: int,
    stride: int,
    down: np.ndarray,
    across: np.ndarray,
) -> None:
    """A 2-D Gaussian is the product of two 1-D ones, for which `down` and `across` are working space."""
    for head in range(len(points)):
        left, columns = _axis_masses(across, points[head, 0], sigmas[head], width, stride)
        top, rows = _axis_masses(down, points[head, 1], sigmas[head], height, stride)
        mass_in_region = 0.0
        if coverage.size:
            for row in range(rows):
                for column in range(columns):
                    mass_in_region += down[row] * across[column] * coverage[top + row, left + column]
        for row in range(rows):
            line = maps[layer[head], top + row, left : left + columns]
            weight = down[row]
            if mass_in_region > 0:
                for column in range(columns):
                    mass = weight * across[column] * coverage[top + row, left + column]
                    line[column] += mass / mass_in_region
            else:
                for column in range(columns):
                    line[column] += weight * across[column]
