"""Noticing that each camera numbers its people separately, as trackers do."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gtbuild.multiview.camera_tracks import CameraTracks, same_id_heads
from gtbuild.multiview.geometry import Status, normalise, to_pixels, transfer
from gtbuild.multiview.overlaps import search_overlap
from gtbuild.multiview.pair import fit_robustly
from gtbuild.multiview.pair_search import PairSearch

# Ids are right if, under their homography, the head with the same id is the nearest one this often.
_TRUSTED_SHARE = 0.7
# They are wrong if the tracks show an overlap, and under this share of its pairs have the same id.
_AGREEING_SHARE = 0.4
# Without such an overlap, they are wrong if this many heads share an id and are paired as if by chance.
_MANY_PAIRS = 30
_MANY_OF_THE_HEADS = 0.25
_RANK_OF_CHANCE = 0.25  # Of a frame's heads, chance puts half nearer than the partner. Right ids put none.
_SAMPLED_PAIRS = 300


def separately_numbered(
    cameras: Sequence[CameraTracks], fixed_cameras: bool = True
) -> tuple[int, int] | None:
    """Two cameras in which the same id does not mean the same person, if any can be shown.

    Cameras that are not fixed fit no single homography, so a poor fit says nothing about their ids.
    """
    with_heads = [number for number, camera in enumerate(cameras) if len(camera.frame)]
    shared = {(i, j): same_id_heads(cameras[i], cameras[j]) for i, j in combinations(with_heads, 2)}
    # Cameras of one family are known to number alike, so they need no further test among themselves.
    family = np.arange(len(cameras))
    doubtful = []
    for i, j in sorted(shared, key=lambda pair: -shared[pair].shape[1]):
        if family[i] == family[j]:
            continue
        ranks = _partner_ranks(cameras[i], cameras[j], *shared[i, j])
        if len(ranks) and np.mean(ranks == 0) >= _TRUSTED_SHARE:
            family[family == family[j]] = family[i]
        else:
            doubtful.append((i, j, ranks))
    for i, j, ranks in doubtful:
        if family[i] == family[j]:
            continue
        agreement = _agreement_with_tracks(cameras, i, j)
        if agreement is None:
            fewest_heads = min(len(cameras[i].frame), len(cameras[j].frame))
            many = shared[i, j].shape[1] >= max(_MANY_PAIRS, _MANY_OF_THE_HEADS * fewest_heads)
            if fixed_cameras and many and len(ranks) and np.mean(ranks) > _RANK_OF_CHANCE:
                return i, j
        elif agreement < _AGREEING_SHARE:
            return i, j
        else:
            family[family == family[j]] = family[i]
    return None


def _partner_ranks(
    source: CameraTracks, target: CameraTracks, source_heads: np.ndarray, target_heads: np.ndarray
) -> np.ndarray:
    """For some pairs, the share of the frame's other heads that the ids' homography puts nearer.

    All are 1 if the ids fit no homography. There are none if the pairs are too few, or on a line.
    """
    source_xy = normalise(source.points_xy[source_heads], source.shape_hw)
    target_xy = normalise(target.points_xy[target_heads], target.shape_hw)
    fit = fit_robustly(source_xy, target_xy, target.shape_hw)
    if fit.status == Status.NO_OVERLAP:
        return np.ones(fit.pairs)
    if fit.status != Status.FITTED:
        return np.empty(0)
    sample = slice(None, None, len(source_heads) // _SAMPLED_PAIRS + 1)
    forward = _ranks(transfer(source_xy[sample], fit.matrices[0]), target, target_heads[sample])
    backward = _ranks(transfer(target_xy[sample], fit.matrices[1]), source, source_heads[sample])
    # From a camera near head height, only one direction is precise.
    return min(forward, backward, key=np.mean)


def _ranks(landed_xy: np.ndarray, camera: CameraTracks, partners: np.ndarray) -> np.ndarray:
    ranks = []
    heads_of_frame = camera.heads_in(camera.frame[partners])
    for point_xy, partner, (first, end) in zip(
        to_pixels(landed_xy, camera.shape_hw), partners, heads_of_frame, strict=True
    ):
        distances = np.linalg.norm(camera.points_xy[first:end] - point_xy, axis=1)
        nearer = np.count_nonzero(distances < distances[partner - first])
        ranks.append(nearer / max(end - first - 1, 1))
    return np.array(ranks)


def _agreement_with_tracks(cameras: Sequence[CameraTracks], i: int, j: int) -> float | None:
    """Of the pairs that the tracks alone give, the share with the same id. None if they give none."""
    if not (cameras[i].follows_people and cameras[j].follows_people):
        return None
    pair = [cameras[i].smoothed(), cameras[j].smoothed()]
    for (source, target), overlap in search_overlap(pair, 0, 1).items():
        nearest, evidence = PairSearch(pair[source], pair[target]).partners(overlap)
        paired = evidence > 0
        return float(np.mean(pair[source].given_id[paired] == pair[target].given_id[nearest[paired]]))
    return None
