"""SLIC superpixels (Achanta et al., 2012) on many head patches at once.

scikit-image takes one picture for each call, and on patches this small the call would cost the most.
"""

from functools import cache

import numpy as np
from numba import njit

from gtbuild.scale.patches import PatchGrid

# The colour difference, in grey levels, that weighs as much as one step between seeds.
COMPACTNESS = 25.0
# SLIC searches one step around each seed, so up to four seeds compete for a pixel.
_MAX_SEEDS_IN_REACH = 4
_NO_SEED = -1


def slic(colours: np.ndarray, grid: PatchGrid) -> np.ndarray:
    """Return (pixels, N) int32 superpixel numbers for (pixels, 3, N) float32 colours."""
    pixels, _, heads = colours.shape
    features = np.empty((pixels, 5, heads), np.float32)
    features[:, :3] = colours
    features[:, 3:] = grid.pixels_xy[..., None] * (COMPACTNESS * grid.seeds_per_side / grid.side)
    labels = _nearest_seeds(grid)[:, None].repeat(heads, axis=1)
    for _ in range(grid.slic_passes):
        _, means = superpixel_means(features, labels, grid)
        nearest = np.empty(heads, np.float32)
        _assign(features, means, _seeds_in_reach(grid), nearest, labels)
    return labels


def superpixel_means(
    values: np.ndarray, labels: np.ndarray, grid: PatchGrid
) -> tuple[np.ndarray, np.ndarray]:
    """Return (superpixels, N) areas, and the (superpixels, C, N) means of (pixels, C, N) float32 values."""
    areas = np.zeros((grid.seeds_per_side**2, labels.shape[1]), np.float32)
    sums = np.zeros((len(areas), *values.shape[1:]), np.float32)
    _accumulate(values, labels, _seeds_in_reach(grid), areas, sums)
    sums /= np.maximum(areas, 1)[:, None]
    return areas, sums


@cache
def _nearest_seeds(grid: PatchGrid, shift_xy: tuple[float, float] = (0, 0)) -> np.ndarray:
    """(pixels,): the seed nearest to each pixel, after moving the pixel by `shift_xy` steps."""
    steps_xy = (grid.pixels_xy / grid.side + 0.5) * grid.seeds_per_side + shift_xy
    column, row = np.clip(steps_xy, 0, grid.seeds_per_side - 1).astype(np.int32).T
    return row * grid.seeds_per_side + column


@cache
def _seeds_in_reach(grid: PatchGrid) -> np.ndarray:
    """(pixels, 4): the distinct seeds that compete for each pixel, padded with _NO_SEED."""
    around = np.column_stack([_nearest_seeds(grid, (x, y)) for y in (-0.5, 0.5) for x in (-0.5, 0.5)])
    seeds = np.full((len(around), _MAX_SEEDS_IN_REACH), _NO_SEED, np.int32)
    for pixel, candidates in enumerate(around.tolist()):
        distinct = sorted(set(candidates))
        seeds[pixel, : len(distinct)] = distinct
    return seeds


@njit(cache=True)
def _accumulate(
    values: np.ndarray, labels: np.ndarray, seeds: np.ndarray, areas: np.ndarray, sums: np.ndarray
) -> None:
    pixels, channels, heads = values.shape
    for pixel in range(pixels):
        # Adding a zero to each loser is quicker than looking up the winner: these loops vectorise.
        for rank in range(_MAX_SEEDS_IN_REACH):
            seed = seeds[pixel, rank]
            if seed == _NO_SEED:
                break
            for head in range(heads):
                areas[seed, head] += np.float32(labels[pixel, head] == seed)
            for channel in range(channels):
                for head in range(heads):
                    is_member = np.float32(labels[pixel, head] == seed)
                    sums[seed, channel, head] += is_member * values[pixel, channel, head]


@njit(cache=True, fastmath=True)
def _assign(
    features: np.ndarray, means: np.ndarray, seeds: np.ndarray, nearest: np.ndarray, labels: np.ndarray
) -> None:
    """Give each pixel to the closest mean. `nearest` is (N,) working space."""
    pixels, _, heads = features.shape
    for pixel in range(pixels):
        for rank in range(_MAX_SEEDS_IN_REACH):
            seed = seeds[pixel, rank]
            if seed == _NO_SEED:
                break
            for head in range(heads):
                distance = np.float32(0)
                for channel in range(5):
                    difference = means[seed, channel, head] - features[pixel, channel, head]
                    distance += difference * difference
                is_closer = (rank == 0) | (distance < nearest[head])
                labels[pixel, head] = seed if is_closer else labels[pixel, head]
                nearest[head] = distance if is_closer else nearest[head]
