"""The two homographies between a pair of views, or the reason why there are none."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from gtbuild.multiview.degeneracy import MIN_PAIRS, count_cells, predicts_across_line, status_without_fit
from gtbuild.multiview.geometry import DUMMY, Status, pixels_per_unit, transfer
from gtbuild.multiview.refine import errors_px, refine

# Distances as shares of the image width: RANSAC's thresholds, and the error of a pair that agrees with a fit.
RANSAC_THRESHOLDS = (0.04, 0.01, 0.003)
AGREEMENT = 0.08
# Of the heads that a true homography carries into the other view's crowd, most are that view's heads too.
# An overlap made up from swapped ids explains no more of them than the share of ids that is swapped.
MIN_SUPPORT = 0.25
_RANSAC_PAIRS = 150
_RANSAC_TRIALS = 1000
_FIT_PAIRS = 4000
_ENOUGH_AGREEING = 0.95  # With this share of the pairs, no tighter threshold is tried.
# Pairs prove an overlap by themselves if this share is close, this many times more than by chance, and
# in this many cells of a 16 x 16 grid.
_PROOF_SHARE = 0.6
_PROOF_OVER_CHANCE = 5
_PROOF_CELLS = 20
_CELLS_PER_UNIT = 8


@dataclass(frozen=True)
class PairFit:
    status: Status
    pairs: int
    matrices: tuple[np.ndarray, np.ndarray] = (DUMMY, DUMMY)  # i to j, and j to i.
    residuals_px: tuple[float, float] = (np.nan, np.nan)  # Median, in the view that points land in.


class _Pairs(NamedTuple):
    """Row n of both (N, 2) arrays is one person's normalised head. Homographies go from source to target."""

    source: np.ndarray
    target: np.ndarray
    px_per_unit: np.ndarray

    @property
    def width_px(self) -> float:
        return 2 * self.px_per_unit[0]

    def reversed(self) -> Self:
        return self._replace(source=self.target, target=self.source)

    def where(self, chosen: np.ndarray) -> Self:
        return self._replace(source=self.source[chosen], target=self.target[chosen])

    def at_most(self, count: int) -> Self:
        return self._replace(source=_evenly(self.source, count), target=_evenly(self.target, count))


def fit_least_squares(heads_i: np.ndarray, heads_j: np.ndarray, shape_hw: tuple[int, int]) -> PairFit:
    """The paper's recipe. Row n of both (N, 2) arrays is one person, normalised, or NaN where unseen."""
    pairs = _shared(heads_i, heads_j, shape_hw)
    count = len(pairs.source)
    status = status_without_fit(*pairs)
    if status is not None:
        return PairFit(status, count)
    forward = _least_squares(pairs)
    backward = _least_squares(pairs.reversed())
    if forward is None or backward is None or _on_a_line(forward, backward, pairs):
        return PairFit(Status.DEGENERATE, count)
    return _fitted(forward, backward, pairs, count)


def fit_robustly(heads_i: np.ndarray, heads_j: np.ndarray, shape_hw: tuple[int, int]) -> PairFit:
    """Like `fit_least_squares`, for heads pooled over frames, of which some have the wrong id."""
    all_pairs = _shared(heads_i, heads_j, shape_hw)
    count = len(all_pairs.source)
    pairs = all_pairs.at_most(_FIT_PAIRS)
    status = status_without_fit(*pairs)
    if status is not None:
        return PairFit(status, count)
    matrices = _fit_both_ways(pairs)
    if matrices is None:
        return PairFit(Status.NO_OVERLAP, count)
    forward, backward = matrices

    agree = _worse_errors_px(forward, backward, pairs) < AGREEMENT * pairs.width_px
    in_overlap = min(_landing_among(heads_i, heads_j, forward), _landing_among(heads_j, heads_i, backward))
    supported = agree.sum() >= MIN_PAIRS and agree.mean() * count >= MIN_SUPPORT * in_overlap
    if not supported and not _far_beyond_chance(forward, pairs):
        return PairFit(Status.NO_OVERLAP, count)

    agreeing = pairs.where(agree)
    status = status_without_fit(*agreeing)
    if status is not None:
        return PairFit(status, count)
    if _on_a_line(forward, backward, agreeing):
        return PairFit(Status.DEGENERATE, count)
    return _fitted(forward, backward, pairs, count)


def _shared(heads_i: np.ndarray, heads_j: np.ndarray, shape_hw: tuple[int, int]) -> _Pairs:
    both = np.flatnonzero(np.isfinite(heads_i[:, 0] + heads_j[:, 0]))
    return _Pairs(heads_i.take(both, axis=0), heads_j.take(both, axis=0), pixels_per_unit(shape_hw))


def _evenly(points: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, evenly spaced."""
    if len(points) <= most:
        return points
    return points.take(np.arange(most) * len(points) // most, axis=0)


def _least_squares(pairs: _Pairs) -> np.ndarray | None:
    """None if there is no solution, or if no sign puts all heads in front of the other camera."""
    H, _ = cv2.findHomography(pairs.source, pairs.target)
    if H is None:
        return None
    H = _facing(H, pairs.source)
    return H if np.isfinite(errors_px(H, *pairs)).all() else None


def _on_a_line(forward: np.ndarray, backward: np.ndarray, pairs: _Pairs) -> bool:
    return not (predicts_across_line(forward, *pairs) or predicts_across_line(backward, *pairs.reversed()))


def _facing(H: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Choose the sign that puts most of the source points in front of the other camera."""
    in_front = np.count_nonzero(source @ H[2, :2] + H[2, 2] > 0)
    return H if 2 * in_front >= len(source) else -H


def _worse_errors_px(forward: np.ndarray, backward: np.ndarray, pairs: _Pairs) -> np.ndarray:
    return np.maximum(errors_px(forward, *pairs), errors_px(backward, *pairs.reversed()))


def _fit_both_ways(pairs: _Pairs) -> tuple[np.ndarray, np.ndarray] | None:
    """Refine from RANSAC's results, and keep the best.

    Tighter thresholds are tried while many pairs stay unexplained: where heads lie in a thin band, a loose
    threshold cannot tell right from wrong.
    """
    best = None
    least_cost = np.inf
    for threshold in RANSAC_THRESHOLDS:
        for from_target in (False, True):
            matrices = _ransac_and_refine(pairs.reversed() if from_target else pairs, threshold)
            if matrices is None:
                continue
            forward, backward = matrices[::-1] if from_target else matrices
            errors = _worse_errors_px(forward, backward, pairs) / pairs.width_px
            cost = np.log1p((np.minimum(errors, AGREEMENT) / RANSAC_THRESHOLDS[-1]) ** 2).mean()
            if cost < least_cost:
                best = (forward, backward)
                least_cost = cost
            if (errors < AGREEMENT).mean() > _ENOUGH_AGREEING:
                return best
    return best


def _ransac_and_refine(pairs: _Pairs, threshold: float) -> tuple[np.ndarray, np.ndarray] | None:
    source, target, _ = pairs.at_most(_RANSAC_PAIRS)
    # The image is two normalised units wide.
    H, inliers = cv2.findHomography(source, target, cv2.RANSAC, 2 * threshold, maxIters=_RANSAC_TRIALS)
    if H is None or not inliers.any():
        return None
    largest_scale_px = 2 * threshold * pairs.width_px
    forward = refine(_facing(H, source[inliers.ravel() > 0]), *pairs, largest_scale_px)
    backward = refine(np.linalg.pinv(forward), *pairs.reversed(), largest_scale_px)
    return forward, backward


def _landing_among(heads_from: np.ndarray, heads_to: np.ndarray, H: np.ndarray) -> float:
    """About how many heads land in the box that holds the other view's heads."""
    sample = _evenly(heads_from, _FIT_PAIRS)
    x, y = transfer(sample, H).T
    other_x, other_y = _evenly(heads_to, _FIT_PAIRS).T
    # These pass over NaN, and unlike `nanmin` they do not warn when there is nothing else.
    among_x = (x >= np.fmin.reduce(other_x)) & (x <= np.fmax.reduce(other_x))
    among_y = (y >= np.fmin.reduce(other_y)) & (y <= np.fmax.reduce(other_y))
    return np.count_nonzero(among_x & among_y) * len(heads_from) / len(sample)


def _far_beyond_chance(H: np.ndarray, pairs: _Pairs) -> bool:
    """Whether the pairs prove the overlap by themselves, as when only some heads were paired at all."""
    threshold_px = AGREEMENT / 4 * pairs.width_px
    close = errors_px(H, *pairs) < threshold_px
    shuffled = pairs._replace(target=np.random.default_rng(0).permutation(pairs.target))
    by_chance = np.count_nonzero(errors_px(H, *shuffled) < threshold_px)
    # A few people whose ids stay swapped trace lines, which some homography fits. They fill few cells.
    cells = count_cells(pairs.source[close] * _CELLS_PER_UNIT)
    return bool(
        cells >= _PROOF_CELLS and close.mean() > _PROOF_SHARE and close.sum() > _PROOF_OVER_CHANCE * by_chance
    )


def _fitted(forward: np.ndarray, backward: np.ndarray, pairs: _Pairs, count: int) -> PairFit:
    forward = _last_entry_one(forward)
    backward = _last_entry_one(backward)
    forward_px = float(np.median(errors_px(forward, *pairs)))
    backward_px = float(np.median(errors_px(backward, *pairs.reversed())))
    return PairFit(Status.FITTED, count, (forward, backward), (forward_px, backward_px))


def _last_entry_one(H: np.ndarray) -> np.ndarray:
    """Scale to a last entry of +1 or -1. Dividing by its sign too would put the crowd behind the camera."""
    divisor = max(abs(H[2, 2]), 1e-9 * np.abs(H).max())  # The last entry may be zero.
    scaled = H / divisor
    scaled[2, 2] = np.copysign(1.0, H[2, 2])
    return scaled
