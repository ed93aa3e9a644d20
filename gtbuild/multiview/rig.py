"""Homographies for all pairs of views: per frame, or pooled over a rig of fixed cameras."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from gtbuild.multiview.geometry import Status, pixels_per_unit
from gtbuild.multiview.moves import find_poses, periods
from gtbuild.multiview.pair import AGREEMENT, PairFit, fit_least_squares
from gtbuild.multiview.refine import errors_px
from gtbuild.multiview.tracks import Tracks

POOR_FIT = 0.02  # A median error over this share of the image width is reported.
SUSPECT_OVER_MEDIAN_ERROR = 6.0
MAX_SUSPECTS_PER_PAIR = 200
_NO_SUSPECTS = np.empty((0, 5))
# `homographies` (V, V, 3, 3), and `status`, `pairs` and `residuals_px`, each (V, V).
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Rig:
    """A period is a set of frames in which no camera moved. Most scenes have one."""

    arrays: Arrays  # Those of `all_pairs`, with a leading axis for the period.
    period: np.ndarray  # (T,)
    poses: np.ndarray  # (V, T)
    suspects: np.ndarray  # Rows of frame, person, camera i, camera j, error in pixels; worst first.


def all_pairs(views: int, fit: Callable[[int, int], PairFit]) -> Arrays:
    """Fill (V, V) arrays from the fit of each pair i < j. A view maps to itself by the identity."""
    homographies = np.tile(np.eye(3), (views, views, 1, 1))
    status = np.zeros((views, views), np.uint8)
    residuals = np.zeros((views, views), np.float32)
    pairs = np.zeros((views, views), np.int32)
    for i, j in combinations(range(views), 2):
        found = fit(i, j)
        homographies[i, j], homographies[j, i] = found.matrices
        residuals[i, j], residuals[j, i] = found.residuals_px
        status[i, j] = status[j, i] = found.status
        pairs[i, j] = pairs[j, i] = found.pairs
    return {"homographies": homographies, "status": status, "pairs": pairs, "residuals_px": residuals}


def fit_frame(heads: np.ndarray, shape_hw: tuple[int, int]) -> Arrays:
    """The paper's least squares for all pairs of one frame. `heads` is (V, P, 2), as from `align_people`."""
    return all_pairs(len(heads), lambda i, j: fit_least_squares(heads[i], heads[j], shape_hw))


def fit_rig(tracks: Tracks, training: np.ndarray) -> Rig:
    """Fit each pair once for each period. `training` is a (T,) mask of the frames that may be pooled."""
    poses = find_poses(tracks)
    period = periods(poses)
    per_period = []
    suspects = [_NO_SUSPECTS]
    for number in range(period.max() + 1):
        in_period = period == number
        same_pose = poses == poses[:, [in_period.argmax()]]  # (V, T)
        fit = partial(_fit_pair, tracks, training, same_pose)
        per_period.append(all_pairs(len(poses), fit))
        for i, j in combinations(range(len(poses)), 2):
            suspects.append(_suspects(tracks, i, j, in_period, fit(i, j)))
    arrays = {name: np.stack([fits[name] for fits in per_period]) for name in per_period[0]}
    rows = np.concatenate(suspects)
    worst_first = np.argsort(-rows[:, -1], kind="stable")
    return Rig(arrays, period, poses, rows[worst_first])


def _fit_pair(tracks: Tracks, training: np.ndarray, same_pose: np.ndarray, i: int, j: int) -> PairFit:
    """Pool the training frames of both cameras' poses, or their other frames if they have none."""
    frames = same_pose[i] & same_pose[j]
    training_frames = frames & training
    fit = tracks.fit(i, j, training_frames if training_frames.any() else frames)
    if not fit.pairs and tracks.fit(i, j, frames).status == Status.FITTED:
        # Only held-out frames show this overlap. They may not be pooled, yet "none" would be false.
        return PairFit(Status.TOO_FEW_PAIRS, 0)
    return fit


def _suspects(tracks: Tracks, i: int, j: int, frames: np.ndarray, fit: PairFit) -> np.ndarray:
    """Pairs that are far off in both directions, or that join two views without overlap."""
    if fit.status not in (Status.FITTED, Status.NO_OVERLAP) or not fit.pairs:
        return _NO_SUSPECTS
    width_px = tracks.shape_hw[1]
    px_per_unit = pixels_per_unit(tracks.shape_hw)
    columns = tracks.shared(i, j, frames)
    heads_i = tracks.heads[i].take(columns, axis=0)
    heads_j = tracks.heads[j].take(columns, axis=0)
    forward_px = errors_px(fit.matrices[0], heads_i, heads_j, px_per_unit)
    backward_px = errors_px(fit.matrices[1], heads_j, heads_i, px_per_unit)
    limits_px = np.fmax(SUSPECT_OVER_MEDIAN_ERROR * np.array(fit.residuals_px), AGREEMENT * width_px)
    far = np.flatnonzero((forward_px > limits_px[0]) & (backward_px > limits_px[1]))
    error_px = np.minimum(forward_px[far], backward_px[far]).clip(max=width_px)
    worst = np.argsort(-error_px, kind="stable")[:MAX_SUSPECTS_PER_PAIR]
    columns = columns[far[worst]]
    cameras = np.broadcast_to((i, j), (len(worst), 2))
    return np.column_stack([tracks.frame[columns], tracks.person[columns], cameras, error_px[worst]])
