"""Finding who is who, by pairing heads and fitting homographies in turn.

The search can miss an overlap, or fit it badly, in a dense crowd or between cameras near head height. But two
cameras that each share a person with a third share that person too. Such pairs of heads give the missing fit.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from gtbuild.multiview.camera_tracks import CameraTracks, same_id_heads
from gtbuild.multiview.identities import assign_people
from gtbuild.multiview.overlaps import Overlaps
from gtbuild.multiview.pair_search import PairSearch

_ROUNDS = 3
_FEWEST_PAIRS = 20
_FEWEST_TRACKS = 3  # Some homography always fits two.


def find_people(cameras: Sequence[CameraTracks], overlaps: Overlaps) -> list[np.ndarray]:
    """For each camera, the (N,) person ids of its heads."""
    surest = _surest_overlaps(cameras, overlaps)
    people = assign_people(cameras, surest)
    if len(overlaps) < 2:
        return people
    for _ in range(_ROUNDS):
        numbered = [replace(camera, given_id=ids) for camera, ids in zip(cameras, people, strict=True)]
        refitted: Overlaps = {}
        for i, j in combinations(range(len(cameras)), 2):
            found = {pair: overlaps[pair] for pair in ((i, j), (j, i)) if pair in overlaps}
            if found.keys() & surest.keys():
                refitted |= found
            else:
                refitted |= _fit_to_shared_people(numbered, i, j) or found
        people = assign_people(cameras, refitted)
    return people


def _surest_overlaps(cameras: Sequence[CameraTracks], overlaps: Overlaps) -> Overlaps:
    """The overlaps with the most evidence that still join all the cameras that were joined."""
    evidence = np.zeros((len(cameras), len(cameras)))
    for (i, j), overlap in overlaps.items():
        evidence[i, j] = overlap.evidence * len(cameras[i].frame)
    tree = minimum_spanning_tree(-evidence).toarray()
    return {(i, j): overlap for (i, j), overlap in overlaps.items() if tree[i, j] or tree[j, i]}


def _fit_to_shared_people(cameras: Sequence[CameraTracks], i: int, j: int) -> Overlaps:
    """The homography of the heads that have one id, in the direction that explains them better."""
    heads_i, heads_j = same_id_heads(cameras[i], cameras[j])
    if len(heads_i) < _FEWEST_PAIRS or len(np.unique(cameras[i].track[heads_i])) < _FEWEST_TRACKS:
        return {}
    forward = PairSearch(cameras[i], cameras[j]).fit_pairs(heads_i, heads_j)
    backward = PairSearch(cameras[j], cameras[i]).fit_pairs(heads_j, heads_i)
    return {(i, j): forward} if forward.evidence >= backward.evidence else {(j, i): backward}
