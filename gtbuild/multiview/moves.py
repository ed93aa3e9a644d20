"""Noticing that a fixed camera was moved.

A move shows as a stretch of frames in which the camera's residuals drift one way. It is confirmed if the
frames inside and outside that stretch fit much better apart than together.
"""

from typing import NamedTuple

import numpy as np

from gtbuild.multiview.geometry import Status, pixels_per_unit, transfer
from gtbuild.multiview.refine import errors_px
from gtbuild.multiview.tracks import Tracks

MAX_MOVES = 12
# One fit over both sides of a move must be this much worse than each side's own.
WORSE_BY = 2.0
_PARTNERS = 4  # A camera is compared with those that share the most people with it.
_MIN_PAIRS = 20  # On each side of a move.
_SMALLEST_ERROR_PX = 0.25
_LARGEST_RESIDUAL = 0.02  # As a share of the image width.
_STRETCH_ROUNDS = 4


class _Move(NamedTuple):
    camera: int
    frames: np.ndarray  # (T,) bool: one side of the move.
    votes: int  # How many of the camera's partners confirm it.


def find_poses(tracks: Tracks) -> np.ndarray:
    """Return (V, T) numbers, for V cameras and T frames, that change where a camera was moved."""
    cameras = len(tracks.heads)
    poses = np.zeros((cameras, tracks.frames), int)
    seen = np.isfinite(tracks.heads[..., 0]).astype(np.float32)  # (V, P)
    shared_people = seen @ seen.T
    np.fill_diagonal(shared_people, 0)
    partners = np.argsort(-shared_people, axis=1, kind="stable")[:, : min(_PARTNERS, cameras - 1)]
    for _ in range(MAX_MOVES):
        period = periods(poses)
        moves = []
        for number in range(period.max() + 1):
            for camera in range(cameras):
                move = _find_move(tracks, camera, partners[camera].tolist(), period == number)
                if move:
                    moves.append(move)
        if not moves:
            break
        # A move also upsets the camera's partners, each of them in one pair only.
        surest = max(moves, key=lambda move: move.votes)
        poses[surest.camera, surest.frames] = poses[surest.camera].max() + 1
    return poses


def periods(poses: np.ndarray) -> np.ndarray:
    """(T,): frames in which every camera has the same pose get the same number."""
    _, period = np.unique(poses, axis=1, return_inverse=True)
    return period.ravel()


def _find_move(tracks: Tracks, camera: int, partners: list[int], frames: np.ndarray) -> _Move | None:
    """A move of this camera within a (T,) mask of frames, if most of its partners agree on one."""
    partners = [other for other in partners if tracks.fit(other, camera, frames).status == Status.FITTED]
    if not partners:
        return None
    sums, counts = _drift_per_frame(tracks, camera, partners, frames)
    side = _most_unusual_stretch(sums, counts) & frames
    votes = [_fits_better_apart(tracks, other, camera, side, frames & ~side) for other in partners]
    if votes.count(True) <= votes.count(False):
        return None
    return _Move(camera, side, votes.count(True))


def _drift_per_frame(
    tracks: Tracks, camera: int, partners: list[int], frames: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per frame, the summed residuals in this camera's picture (x, y, length), and how many there are."""
    sums = np.zeros((tracks.frames, 3))
    counts = np.zeros(tracks.frames)
    for other in partners:
        fit = tracks.fit(other, camera, frames)
        columns = tracks.shared(other, camera, frames)
        landed = transfer(tracks.heads[other, columns], fit.matrices[0])
        x, y = ((landed - tracks.heads[camera, columns]) * pixels_per_unit(tracks.shape_hw)).T
        length = np.hypot(x, y)
        usual_px = min(fit.residuals_px[0], _LARGEST_RESIDUAL * tracks.shape_hw[1])
        # Squashed to a length under 1, so that swapped ids weigh no more than a drift.
        divisor = np.hypot(length, 2 * usual_px + _SMALLEST_ERROR_PX)
        for axis, values in enumerate((x, y, length)):
            sums[:, axis] += np.bincount(tracks.frame[columns], values / divisor, tracks.frames)
        counts += np.bincount(tracks.frame[columns], minlength=tracks.frames)
    return sums, counts


def _most_unusual_stretch(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(T,) bool: the run of frames whose mean differs most surely from that of the others."""
    mean = sums.sum(axis=0) / counts.sum()
    # Both are totals over the frames before each of the T + 1 possible ends.
    excess = np.vstack([np.zeros(3), np.cumsum(sums - np.outer(counts, mean), axis=0)])
    pairs = np.append(0, np.cumsum(counts))
    fixed_end = 0
    moved_end = 0
    for _ in range(_STRETCH_ROUNDS):  # Move each end in turn to its best place.
        fixed_end = moved_end
        pairs_inside = np.abs(pairs - pairs[fixed_end])
        pairs_outside = pairs[-1] - pairs_inside
        contrast = np.square(excess - excess[fixed_end]).sum(axis=1) / (pairs_inside * pairs_outside + 1)
        moved_end = int(contrast.argmax())
    first, end = sorted([fixed_end, moved_end])
    stretch = np.zeros(len(counts), bool)
    stretch[first:end] = True
    return stretch


def _fits_better_apart(tracks: Tracks, i: int, j: int, side: np.ndarray, rest: np.ndarray) -> bool | None:
    """Whether the two sides need a homography each; None when one has too few pairs to tell."""
    if min(len(tracks.shared(i, j, frames)) for frames in (side, rest)) < _MIN_PAIRS:
        return None
    if any(tracks.fit(i, j, frames).status != Status.FITTED for frames in (side, rest)):
        return False
    # From a camera near head height, only one direction is precise enough to show a move.
    return _joint_fit_is_worse(tracks, i, j, side, rest) or _joint_fit_is_worse(tracks, j, i, side, rest)


def _joint_fit_is_worse(tracks: Tracks, i: int, j: int, side: np.ndarray, rest: np.ndarray) -> bool:
    joint_H = tracks.fit(i, j, side | rest).matrices[0]
    apart_px = _SMALLEST_ERROR_PX
    together_px = 0.0
    for frames in (side, rest):
        heads_i, heads_j = tracks.heads[[i, j]][:, tracks.shared(i, j, frames)]
        errors = errors_px(joint_H, heads_i, heads_j, pixels_per_unit(tracks.shape_hw))
        together_px = max(together_px, float(np.median(errors)))
        apart_px = max(apart_px, tracks.fit(i, j, frames).residuals_px[0])
    return together_px > WORSE_BY * apart_px
