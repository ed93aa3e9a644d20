"""The two homographies between a pair of views, or the reason why there are none."""

from dataclasses import dataclass

import cv2
import numpy as np

from gtbuild.multiview.geometry import DUMMY, Status, transfer
from gtbuild.multiview.refine import errors_px, refine

MIN_PAIRS = 4
# Shares of the image width.
SEED_THRESHOLDS, AGREEMENT = (0.04, 0.01, 0.003), 0.08
# Of the heads that a true homography carries into the other view's crowd, most are that view's heads too.
# An overlap made up from swapped ids explains no more of them than the share of ids that is swapped.
MIN_SUPPORT = 0.25
CLICK_NOISE_PX = 1.5
_MANY_PAIRS, _SEED_PAIRS, _FIT_PAIRS = 30, 150, 4000


@dataclass(frozen=True)
class PairFit:
    status: Status
    pairs: int
    matrices: tuple[np.ndarray, np.ndarray] = (DUMMY, DUMMY)  # i to j, and j to i.
    residuals_px: tuple[float, float] = (np.nan, np.nan)  # Median, in the view that points land in.


def fit_least_squares(heads_i: np.ndarray, heads_j: np.ndarray, shape_hw: tuple[int, int]) -> PairFit:
    """The paper's recipe. Row n of both (N, 2) arrays is one person, normalised, or NaN where unseen."""
    source, target, half_size = _shared(heads_i, heads_j, shape_hw)
    if (status := _why_not(source, target, half_size)) is not None:
        return PairFit(status, len(source))
    matrices = []
    for a, b in ((source, target), (target, source)):
        H = cv2.findHomography(a, b)[0]
        if H is None or not np.isfinite(errors_px(H := _facing(H, a), a, b, half_size)).all():
            return PairFit(Status.DEGENERATE, len(source))  # No sign puts all shared heads in front.
        matrices.append(H)
    if not _predicts_across(matrices[0], source, target, half_size) and not _predicts_across(
        matrices[1], target, source, half_size
    ):
        return PairFit(Status.DEGENERATE, len(source))
    return _fitted(matrices[0], matrices[1], source, target, half_size, len(source))


def fit_robustly(heads_i: np.ndarray, heads_j: np.ndarray, shape_hw: tuple[int, int]) -> PairFit:
    """Like `fit_least_squares`, for heads pooled over frames, of which some have the wrong id."""
    source, target, half_size = _shared(heads_i, heads_j, shape_hw)
    pairs, width = len(source), shape_hw[1]
    source, target = _spread(source, _FIT_PAIRS), _spread(target, _FIT_PAIRS)
    if (status := _why_not(source, target, half_size)) is not None:
        return PairFit(status, pairs)
    if (found := _fit_both_ways(source, target, half_size)) is None:
        return PairFit(Status.NO_OVERLAP, pairs)
    forward, backward = found
    errors = errors_px(forward, source, target, half_size), errors_px(backward, target, source, half_size)
    agree = np.maximum(*errors) < AGREEMENT * width
    claimed = min(_landing_among(heads_i, heads_j, forward), _landing_among(heads_j, heads_i, backward))
    supported = agree.sum() >= MIN_PAIRS and agree.mean() * pairs >= MIN_SUPPORT * claimed
    if not supported and not _far_beyond_chance(forward, source, target, half_size):
        return PairFit(Status.NO_OVERLAP, pairs)
    if (status := _why_not(source[agree], target[agree], half_size)) is not None:
        return PairFit(status, pairs)
    sides = (forward, source[agree], target[agree]), (backward, target[agree], source[agree])
    if not any(_predicts_across(*side, half_size) for side in sides):
        return PairFit(Status.DEGENERATE, pairs)
    return _fitted(forward, backward, source, target, half_size, pairs)


def _shared(heads_i: np.ndarray, heads_j: np.ndarray, shape_hw: tuple[int, int]) -> tuple[np.ndarray, ...]:
    both = np.flatnonzero(np.isfinite(heads_i[:, 0] + heads_j[:, 0]))
    return heads_i.take(both, axis=0), heads_j.take(both, axis=0), np.divide(shape_hw[::-1], 2)


def _spread(points: np.ndarray, most: int) -> np.ndarray:
    return points if len(points) <= most else points.take(np.arange(most) * len(points) // most, axis=0)


def _why_not(source: np.ndarray, target: np.ndarray, half_size: np.ndarray) -> Status | None:
    if not len(source):
        return Status.NO_OVERLAP
    source_px, target_px = source * half_size, target * half_size
    if len(source) < MIN_PAIRS or _stand_on_three_spots(source_px, target_px):
        return Status.TOO_FEW_PAIRS
    thickness_px = min(_thickness_px(source_px), _thickness_px(target_px))
    if thickness_px > CLICK_NOISE_PX:
        return None
    # A camera at head height sees a whole crowd in a band under a pixel thick. With many pairs, the fit
    # can tell whether that band is noise.
    many = len(np.unique(source_px.round() @ (1, 1j))) >= _MANY_PAIRS
    return None if many and thickness_px > 0.05 else Status.DEGENERATE


def _stand_on_three_spots(source_px: np.ndarray, target_px: np.ndarray, spot_px: float = 6.0) -> bool:
    """Three people who stand still are three pairs, however many frames show them."""
    places = np.column_stack([source_px, target_px]).T.copy()
    for _ in range(MIN_PAIRS - 1):
        if not (places := places[:, np.abs(places - places[:, :1]).max(axis=0) > spot_px]).size:
            return True
    return False


def _scatter(points_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = (points_px - np.ones(len(points_px)) @ points_px / len(points_px)).T
    return centred, centred @ centred.T


def _thickness_px(points_px: np.ndarray) -> float:
    """The spread across the points' line, without the farthest: one point off a line fixes too little."""
    (centred, scatter), count = _scatter(points_px), len(points_px)
    leverage = (np.linalg.solve(scatter + 1e-6 * np.eye(2), centred) * centred).sum(axis=0)
    farthest = centred[:, leverage.argmax()]
    rest = scatter - np.outer(farthest, farthest) * count / (count - 1)
    return float(np.sqrt(max(np.linalg.eigvalsh(rest)[0], 0) / (count - 1)))


def _predicts_across(H: np.ndarray, source: np.ndarray, target: np.ndarray, half_size: np.ndarray) -> bool:
    """Whether the fit knows on which side of their line the heads are. If not, they are on it."""
    centred, scatter = _scatter(target * half_size)
    across = np.linalg.eigh(scatter)[1][:, 0]
    misses = np.abs((transfer(source, H) - target) * half_size @ across)
    return bool(np.count_nonzero(misses < 0.7 * np.abs(across @ centred).mean()) > 0.55 * len(misses))


def _facing(H: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Choose the sign that puts most of the source points in front of the other camera."""
    return H if 2 * np.count_nonzero(source @ H[2, :2] + H[2, 2] > 0) >= len(source) else -H


def _fit_both_ways(
    source: np.ndarray, target: np.ndarray, half_size: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Refine from RANSAC seeds. Tighter ones are tried while many pairs stay unexplained: where heads lie
    in a thin band, a loose threshold cannot tell right from wrong."""
    width, best, least_cost = 2 * half_size[0], None, np.inf
    for threshold in SEED_THRESHOLDS:
        for order in (1, -1):
            a, b = (source, target)[::order]
            if (seed := _seed(_spread(a, _SEED_PAIRS), _spread(b, _SEED_PAIRS), threshold)) is None:
                continue
            there = refine(seed, a, b, half_size, 2 * threshold * width)
            back = refine(np.linalg.pinv(there), b, a, half_size, 2 * threshold * width)
            errors = np.maximum(errors_px(there, a, b, half_size), errors_px(back, b, a, half_size)) / width
            cost = np.log1p((np.minimum(errors, AGREEMENT) / SEED_THRESHOLDS[-1]) ** 2).mean()
            if cost < least_cost:
                best, least_cost = (there, back) if order == 1 else (back, there), cost
            if (errors < AGREEMENT).mean() > 0.95:
                return best
    return best


def _seed(source: np.ndarray, target: np.ndarray, threshold: float) -> np.ndarray | None:
    H, inliers = cv2.findHomography(source, target, cv2.RANSAC, 2 * threshold, maxIters=1000)
    return None if H is None or not inliers.any() else _facing(H, source[inliers.ravel() > 0])


def _landing_among(heads_from: np.ndarray, heads_to: np.ndarray, H: np.ndarray) -> float:
    """About how many heads land in the box that holds the other view's heads."""
    sample, others = _spread(heads_from, _FIT_PAIRS), _spread(heads_to, _FIT_PAIRS).T
    x, y = transfer(sample, H).T
    low, high = [np.fmin.reduce(axis) for axis in others], [np.fmax.reduce(axis) for axis in others]
    among = (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])
    return np.count_nonzero(among) * len(heads_from) / len(sample)


def _far_beyond_chance(H: np.ndarray, source: np.ndarray, target: np.ndarray, half_size: np.ndarray) -> bool:
    """Whether the pairs prove the overlap by themselves, as when only some heads were paired at all."""
    threshold_px = AGREEMENT / 2 * half_size[0]
    close = errors_px(H, source, target, half_size) < threshold_px
    shuffled = np.random.default_rng(0).permutation(target)
    by_chance = np.count_nonzero(errors_px(H, source, shuffled, half_size) < threshold_px)
    # A few people whose ids stay swapped trace lines, which some homography fits. They fill few cells.
    cells = len(np.unique((source[close] * 8).round() @ (1, 100)))
    return bool(cells >= 20 and close.mean() > 0.6 and close.sum() > 5 * by_chance)


def _fitted(
    forward: np.ndarray,
    backward: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    half_size: np.ndarray,
    pairs: int,
) -> PairFit:
    forward, backward = (_last_entry_one(H) for H in (forward, backward))
    errors = errors_px(forward, source, target, half_size), errors_px(backward, target, source, half_size)
    residuals = float(np.median(errors[0])), float(np.median(errors[1]))
    return PairFit(Status.FITTED, pairs, (forward, backward), residuals)


def _last_entry_one(H: np.ndarray) -> np.ndarray:
    """Scale to a last entry of +1 or -1. Dividing by its sign too would put the crowd behind the camera."""
    scaled = H / max(abs(H[2, 2]), 1e-9 * np.abs(H).max())
    scaled[2, 2] = np.copysign(1.0, H[2, 2])
    return scaled
