"""The MRF on head patches: its nodes, its costs, and the segments that minimise them."""

import numpy as np
from numba import njit

from gtbuild.scale.graph_cut import minimum_cut
from gtbuild.scale.patches import PatchGrid
from gtbuild.scale.superpixels import slic, superpixel_means

# The cost of a border through flat colour, for a border as long as the patch's side.
POTTS_WEIGHT = 0.02
# A variance, in grey levels squared, so that a flat patch has no edges.
CONTRAST_NOISE = 25.0
# Superpixels can touch only if their seeds are at most this many rows or columns apart.
_SEED_REACH = 2


def cut_segments(colours: np.ndarray, log_odds: np.ndarray, grid: PatchGrid) -> np.ndarray:
    """Return (pixels, N) booleans: the superpixels that the minimum cut gives to each head.

    `colours` is (pixels, 3, N), and `log_odds` is (pixels, N). Node s * N + n is superpixel s of head n.
    """
    heads = colours.shape[-1]
    superpixels = slic(colours, grid)
    areas, means = superpixel_means(np.concatenate([colours, log_odds[:, None]], axis=1), superpixels, grid)
    head_costs = -areas * means[:, 3]
    edges, border_costs = _border_costs(superpixels, means, grid)
    is_head = minimum_cut(head_costs.ravel(), edges, POTTS_WEIGHT * grid.side * border_costs)
    return is_head.take(superpixels * heads + np.arange(heads, dtype=np.int32))


def _border_costs(
    superpixels: np.ndarray, means: np.ndarray, grid: PatchGrid
) -> tuple[np.ndarray, np.ndarray]:
    """Return (E, 2) touching nodes, and their border's length, discounted where the colours differ."""
    pixels, heads = superpixels.shape
    pictures = np.ascontiguousarray(superpixels.T).reshape(heads, grid.side, grid.side)
    length_table = np.zeros((len(means), _SEED_REACH * (grid.seeds_per_side + 1) + 1), np.int32)
    edges = np.empty((2 * pixels * heads + 1, 2), np.int32)
    lengths = np.empty(len(edges), np.float32)
    contrasts = np.empty(len(edges), np.float32)
    count = _find_borders(pictures, means, length_table, edges, lengths, contrasts)
    return edges[:count], lengths[:count] * np.exp(-contrasts[:count])


@njit(cache=True, error_model="numpy")
def _find_borders(
    pictures: np.ndarray,
    means: np.ndarray,
    length_table: np.ndarray,
    edges: np.ndarray,
    lengths: np.ndarray,
    contrasts: np.ndarray,
) -> int:
    """Fill the last three arrays, and return how many entries they hold.

    A contrast is a squared colour difference over the mean of its patch. `length_table[a, b - a]` is
    working space for the border between superpixels a and b.
    """
    heads, side, _ = pictures.shape
    count = 0
    for head in range(heads):
        for line in range(side):
            for step in range(side - 1):
                left = pictures[head, line, step]
                right = pictures[head, line, step + 1]
                above = pictures[head, step, line]
                below = pictures[head, step + 1, line]
                length_table[np.uint32(min(left, right)), np.uint32(abs(left - right))] += 1
                length_table[np.uint32(min(above, below)), np.uint32(abs(above - below))] += 1
        first = count
        for a in range(len(length_table)):
            for gap in range(1, length_table.shape[1]):
                # Written always and kept only for a border: a branch here would be mispredicted.
                edges[count, 0] = a
                edges[count, 1] = a + gap
                lengths[count] = length_table[a, gap]
                count += length_table[a, gap] > 0
                length_table[a, gap] = 0
        total = 0.0
        for edge in range(first, count):
            contrast = np.float32(0)
            for channel in range(3):
                difference = means[edges[edge, 0], channel, head] - means[edges[edge, 1], channel, head]
                contrast += difference * difference
            contrasts[edge] = contrast
            total += float(contrast)
        typical = np.float32(total / (count - first) + CONTRAST_NOISE)
        for edge in range(first, count):
            contrasts[edge] /= typical
            edges[edge, 0] = edges[edge, 0] * heads + head
            edges[edge, 1] = edges[edge, 1] * heads + head
    return count
