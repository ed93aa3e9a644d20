"""From a network's proposals, one in each cell, to a list of heads."""

from typing import NamedTuple

import numpy as np
import torch

CANDIDATES_PER_HEAD = 4
SUPPRESSION_RADIUS = 0.55  # In head sizes. A weaker proposal this near to a head is that head again.


class FoundHeads(NamedTuple):
    """Heads in pixels of the image, the surest first."""

    points_xy: np.ndarray  # (N, 2)
    sizes: np.ndarray  # (N,)
    scores: np.ndarray  # (N,), from 0 to 1


def pick_heads(proposals: np.ndarray, stride: int, shape_hw: tuple[int, int], count: int) -> FoundHeads:
    """The `count` best proposals that are different heads, or all of them if there are fewer.

    `proposals` is (4, h, w), laid out as `Prediction.proposals`. A logit of -inf proposes nothing.
    The density map gives `count`, so no threshold on the score has to be tuned for each data set.
    """
    logits, offsets_x, offsets_y, log_sizes = proposals.reshape(4, -1)
    cells = np.argsort(-logits, kind="stable")[: CANDIDATES_PER_HEAD * count]
    cells = cells[np.isfinite(logits[cells])]
    rows, columns = np.unravel_index(cells, proposals.shape[1:])
    centres_xy = (np.column_stack([columns, rows]) + 0.5) * stride
    points_xy = centres_xy + np.column_stack([offsets_x[cells], offsets_y[cells]])
    points_xy = points_xy.clip(0, np.array(shape_hw[::-1]) - 0.01)
    sizes = np.exp(log_sizes[cells])
    kept = _suppress_repeats(points_xy, SUPPRESSION_RADIUS * sizes)[:count]
    scores = torch.sigmoid(torch.from_numpy(logits[cells[kept]])).numpy()
    return FoundHeads(points_xy[kept], sizes[kept], scores)


def _suppress_repeats(points_xy: np.ndarray, radii_px: np.ndarray) -> list[int]:
    """Non-maximum suppression: the indices of the points that are in no earlier kept point's radius."""
    from scipy.spatial import KDTree  # It is slow to import, and counting alone does not need it.

    is_repeat = np.zeros(len(points_xy), bool)
    kept = []
    for index, neighbours in enumerate(KDTree(points_xy).query_ball_point(points_xy, radii_px)):
        if not is_repeat[index]:
            kept.append(index)
            is_repeat[neighbours] = True
    return kept
