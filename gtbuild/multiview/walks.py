"""Whether a homography carries the walks that one camera sees onto those that another sees.

A tall person is off by the same few pixels all along a track. That weakens the evidence of positions, but it
cancels in the step from one frame to a later one. So steps can prove an overlap where positions cannot.
"""

from typing import NamedTuple

import numpy as np

from gtbuild.multiview.geometry import transfer
from gtbuild.multiview.pair_search import Overlap, PairSearch

_STEP_FRAMES = (-12, -6, 6, 12)
_SHORTEST_STEP_PX = 10
_STEP_TOLERANCE = 0.2  # As a share of the step's length.
_FEWEST_STEPS = 4  # To judge a track.
_AGREEING_STEPS = 0.6  # The share of a track's steps that must agree.
_DIRECTIONS = 8


class Walkers(NamedTuple):
    """Counts of the source camera's tracks that walk inside an overlap."""

    total: int
    agreeing: int  # Those that move like their partners.
    directions: int  # In which those go, out of `_DIRECTIONS`.


def count_walkers(search: PairSearch, overlap: Overlap) -> Walkers:
    source = search.source
    target = search.target
    nearest, _ = search.partners(overlap)
    heads = np.flatnonzero(nearest >= 0)
    partners = nearest[heads]
    source_in_target_xy = transfer(source.points_xy, overlap.H_i_to_j)
    target_in_source_xy = transfer(target.points_xy, np.linalg.pinv(overlap.H_i_to_j))
    steps = np.zeros(len(heads))
    agreeing = np.zeros(len(heads))
    forward_xy = np.zeros((len(heads), 2))  # The sum of each head's steps.
    for offset in _STEP_FRAMES:
        heads_then = source.head_at(heads, source.frame[heads] + offset)
        partners_then = target.head_at(partners, target.frame[partners] + offset)
        source_step = source.points_xy[heads_then] - source.points_xy[heads]
        target_step = target.points_xy[partners_then] - target.points_xy[partners]
        is_long = np.minimum(_length(source_step), _length(target_step)) > _SHORTEST_STEP_PX
        walks = (heads_then >= 0) & (partners_then >= 0) & is_long
        carried_there = source_in_target_xy[heads_then] - source_in_target_xy[heads]
        carried_back = target_in_source_xy[partners_then] - target_in_source_xy[partners]
        steps += walks
        forward_xy += np.sign(offset) * source_step * walks[:, None]
        # From a camera near head height, only one direction is precise.
        agreeing += walks & (_is_close(carried_there, target_step) | _is_close(carried_back, source_step))
    steps_by_track = np.bincount(source.track[heads], steps)
    agreeing_by_track = np.bincount(source.track[heads], agreeing)
    is_walker = steps_by_track >= _FEWEST_STEPS
    agrees = is_walker & (agreeing_by_track > _AGREEING_STEPS * steps_by_track)
    x, y = (np.bincount(source.track[heads], along)[agrees] for along in forward_xy.T)
    directions = np.round(np.arctan2(y, x) / (2 * np.pi) * _DIRECTIONS) % _DIRECTIONS
    return Walkers(int(is_walker.sum()), int(agrees.sum()), len(np.unique(directions)))


def _is_close(carried_step: np.ndarray, seen_step: np.ndarray) -> np.ndarray:
    return _length(carried_step - seen_step) < _STEP_TOLERANCE * _length(seen_step)


def _length(steps_xy: np.ndarray) -> np.ndarray:
    return np.linalg.norm(steps_xy, axis=1)
