"""From a network's proposals, one in each cell, to a list of heads."""

from typing import NamedTuple

import numpy as np

CANDIDATES_PER_HEAD = 8
MERGING_RADIUS = 0.55  # In head sizes. A weaker proposal this near to a head is that head again.


class FoundHeads(NamedTuple):
    """Heads in pixels of the image, the surest first."""

    points_xy: np.ndarray  # (N, 2)
    sizes: np.ndarray  # (N,)
    scores: np.ndarray  # (N,), from 0 to 1


def pick_heads(proposals: np.ndarray, stride: int, shape_hw: tuple[int, int], count: int) -> FoundHeads:
    """Merge the proposals of each head, and give the `count` surest heads, or all if there are fewer.

    `proposals` is (4, h, w), laid out as `Prediction.proposals`. A logit of -inf proposes nothing.
    The density map gives `count`, so no threshold on the score has to be tuned for each data set.
    """
    logits, offsets_x, offsets_y, log_sizes = proposals.reshape(4, -1)
    cells = np.argsort(-logits, kind="stable")[: CANDIDATES_PER_HEAD * count]
    cells = cells[np.isfinite(logits[cells])]
    rows, columns = np.unravel_index(cells, proposals.shape[1:])
    centres_xy = (np.column_stack([columns, rows]) + 0.5) * stride
    points_xy = centres_xy + np.column_stack([offsets_x[cells], offsets_y[cells]])
    sizes = np.exp(log_sizes[cells])
    probabilities = np.exp(-np.logaddexp(0, -logits[cells].astype(float)))  # The sigmoid.

    # A large head spreads its probability over many cells. Adding them up lets it rank with small heads.
    leaders = _find_leaders(points_xy, MERGING_RADIUS * sizes)
    scores = np.bincount(leaders, probabilities, len(cells))
    weighted_xy = np.zeros_like(points_xy)
    np.add.at(weighted_xy, leaders, probabilities[:, None] * points_xy)

    heads = np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores))]
    heads_xy = weighted_xy[heads] / scores[heads, None]
    inside_xy = heads_xy.clip(0, np.array(shape_hw[::-1]) - 0.01)
    return FoundHeads(inside_xy, sizes[heads], scores[heads].clip(max=1))


def _find_leaders(points_xy: np.ndarray, radii_px: np.ndarray) -> np.ndarray:
    """(N,): for each point, the index of the point that it is merged into, which may be itself.

    As in non-maximum suppression, each point that is still free takes the free points in its radius.
    """
    from scipy.spatial import KDTree  # It is slow to import, and counting alone does not need it.

    tree = KDTree(points_xy)
    leaders = np.full(len(points_xy), -1)
    for index, point_xy in enumerate(points_xy):
        if leaders[index] < 0:
            neighbours = np.array(tree.query_ball_point(point_xy, radii_px[index]))
            leaders[neighbours[leaders[neighbours] < 0]] = index
    return leaders
