"""A small neural network that scores each candidate size of a head from the rings around its click.

Its convolutions run along the rings, so one set of weights serves every size. It steps two rings at a
time, and scores a pair of candidates at each step. Heads are the last axis of every array, which makes
each convolution a matrix product on a view, with no copy.
"""

import numpy as np

from gtbuild.scale.network import load_weights, windows
from gtbuild.scale.pyramid import Pyramid
from gtbuild.scale.rings import ANGLES, CANDIDATE_LOG_SIZES, sample_rings

WEIGHTS = "head_cue"
# A pair of candidates is judged from its own two rings, and this many more on each side.
MARGIN = 4
# The candidates under 4 px have too few pixels for rings of their own. The first pair's rings judge them.
TINY_CANDIDATES = 6
FIRST_RING = TINY_CANDIDATES - MARGIN
# The first layer reads 4 rings x 4 angles in each sector, with the same weights for all sectors.
EDGE_WINDOW = 4
SECTORS = ANGLES // 2
SECTOR_ANGLES = (np.arange(EDGE_WINDOW)[:, None] - 1 + 2 * np.arange(SECTORS)) % ANGLES
# (4, 3, SECTORS): where each colour of those angles is among a ring's ANGLES * 3 values.
_SECTOR_ROWS = 3 * SECTOR_ANGLES[:, None] + np.arange(3)[:, None]
RADIAL_LAYERS = ("radial1", "radial2", "radial3")
# Heads from this size up are all equally sharp on their rings.
SHARP_PX = 16
# Limits of the three log ratios in `geometry`. Beyond them, a far neighbour or a larger head says no more.
_LOWEST_RATIOS = np.array([[-1.2], [-1.6], [-2]], np.float32)
_HIGHEST_RATIOS = np.array([[1], [1], [0]], np.float32)
_PAIR_LOG_SIZES = CANDIDATE_LOG_SIZES[TINY_CANDIDATES:].reshape(-1, 2).mean(axis=1).astype(np.float32)


def fitted_scores(
    pyramid: Pyramid, points_xy: np.ndarray, log_gaps: np.ndarray, candidates: int
) -> np.ndarray:
    """(candidates, 3, N): each candidate's logit, and the step from click to centre in head sizes."""
    rings = sample_rings(pyramid, points_xy, FIRST_RING, candidates + MARGIN)
    return score_rings(rings, log_gaps, load_weights(WEIGHTS))


def score_rings(rings: np.ndarray, log_gaps: np.ndarray, weights: dict[str, np.ndarray]) -> np.ndarray:
    """Run the network on (rings, ANGLES, 3, N) colours."""

    def layer(name: str, features: np.ndarray) -> np.ndarray:
        # max(x, -b) is relu(x + b) - b in one pass; the fitting script folds the b into the next layer.
        hidden = weights[name] @ features
        return np.maximum(hidden, weights[f"{name}_floor"], out=hidden)

    heads = rings.shape[-1]
    sectors = rings.reshape(len(rings), -1, heads).take(_SECTOR_ROWS, axis=1)  # (rings, 4, 3, SECTORS, N)
    sectors = sectors.reshape(len(rings), -1, SECTORS * heads)
    hidden = layer("edges", windows(sectors, EDGE_WINDOW, stride=2))  # (pairs + 3, filters, SECTORS * N)
    hidden = layer("ring", hidden.reshape(len(hidden), -1, heads))  # (pairs + 3, width, N)
    for name in RADIAL_LAYERS:
        hidden = layer(name, windows(hidden, 2))
    pairs = len(hidden)
    hidden = layer("mix", np.concatenate([hidden, geometry(log_gaps, pairs)], axis=1))
    outputs = weights["scores"] @ hidden + weights["scores_bias"]  # (pairs, 2 logits + 2 steps, N)

    scores = np.empty((TINY_CANDIDATES + 2 * pairs, 3, heads), np.float32)
    scores[:TINY_CANDIDATES, 0] = weights["tiny"] @ hidden[0] + weights["tiny_bias"]
    scores[:TINY_CANDIDATES, 1:] = outputs[0, 2:]
    by_pair = scores[TINY_CANDIDATES:].reshape(pairs, 2, 3, heads)
    by_pair[:, :, 0] = outputs[:, :2]
    by_pair[:, :, 1:] = outputs[:, None, 2:]
    return scores


def geometry(log_gaps: np.ndarray, pairs: int) -> np.ndarray:
    """(pairs, 3, N): the log ratio of each pair's size to the two gaps, and to a sharp head's size."""
    references = np.full((3, log_gaps.shape[1]), np.log(SHARP_PX), np.float32)
    references[:2] = log_gaps
    log_ratios = _PAIR_LOG_SIZES[:pairs, None, None] - references
    return np.minimum(np.maximum(log_ratios, _LOWEST_RATIOS), _HIGHEST_RATIOS)
