"""Deciding which cameras overlap, from their tracks alone."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from gtbuild.multiview.camera_tracks import CameraTracks
from gtbuild.multiview.pair_search import QUICK, THOROUGH, Effort, Overlap, PairSearch
from gtbuild.multiview.walks import count_walkers

# By (i, j), for the homography from camera i to camera j. Each pair of cameras is there in one order.
Overlaps = dict[tuple[int, int], Overlap]

# Some homography always fits two or three tracks. To learn how much evidence that gives, the search is
# repeated with one camera out of step, starting from these shares of the recording.
_CHANCE_SHIFTS = (0.35, 0.7, 0.99)
_OVER_CHANCE = 2.0
# With this many tracks and this much evidence, one repeat is enough.
_MANY_TRACKS = 20
_FAR_OVER_CHANCE = 12.0
_SHARE_BEYOND_TWO_TRACKS = 0.15  # Of the evidence. The two best tracks may have been fitted by chance.
_LEAST_EVIDENCE = 0.33  # The mean over the heads inside the overlap.
_LEAST_OVERALL_EVIDENCE = 0.04  # The mean over all heads. A wrong fit to one corner of a crowd gives less.
# Steps prove an overlap if this many walkers, and this share of all walkers in it, move like their partners.
_FEWEST_WALKERS = 5
_AGREEING_WALKERS = 0.8
_FEWEST_DIRECTIONS = 4  # Any two groups that walk along a path move alike, so their steps prove nothing.
# A homography with this much evidence pairs up much of a crowd. If chance does too, the tracks cannot tell.
_UNDECIDED_EVIDENCE = 0.5
_MOST_ROUTES = 3  # Through a third camera.
# A stretch of frames fails if it has this many tracks, and explains this part of the usual share of heads.
_SHORTEST_STRETCH = 10
_MOST_STRETCHES = 20
_TRACKS_TO_TELL = 8
_FAILING_SHARE = 0.3


def find_overlaps(cameras: Sequence[CameraTracks]) -> Overlaps:
    """The pairs of cameras that see the same people."""
    with_heads = [number for number, camera in enumerate(cameras) if len(camera.frame)]
    pairs = list(combinations(with_heads, 2))
    overlaps: Overlaps = {}
    for i, j in pairs:
        _add_through_others(overlaps, cameras, i, j)
        if _homography(overlaps, i, j) is None:
            overlaps |= search_overlap(cameras, i, j)
    # A small overlap is too hard to search for, but may follow from overlaps that were found later.
    for i, j in pairs:
        _add_through_others(overlaps, cameras, i, j)
    # Cameras that stay apart by mistake count their people twice, so these get a second search.
    for i, j in _unconnected_pairs(cameras, overlaps):
        group = camera_groups(len(cameras), overlaps)
        if group[i] != group[j]:
            overlaps |= search_overlap(cameras, i, j, THOROUGH) or _search_in_halves(cameras, i, j)
    return overlaps


def camera_groups(cameras: int, overlaps: Overlaps) -> np.ndarray:
    """(cameras,): those that a chain of overlaps joins have the same number."""
    overlapping = np.zeros((cameras, cameras), bool)
    for pair in overlaps:
        overlapping[pair] = True
    _, group = connected_components(overlapping, directed=False)
    return group


def undecided_pair(cameras: Sequence[CameraTracks], overlaps: Overlaps) -> tuple[int, int] | None:
    """Two cameras with so few tracks that these could match by chance as well as by an overlap."""
    for i, j in _unconnected_pairs(cameras, overlaps):
        source, target = (cameras[number] for number in _smaller_first(cameras, i, j))
        has_few_tracks = len(np.unique(source.track)) < _MANY_TRACKS
        if has_few_tracks and PairSearch(source, target).search().evidence > _UNDECIDED_EVIDENCE:
            return i, j
    return None


def search_overlap(cameras: Sequence[CameraTracks], i: int, j: int, effort: Effort = QUICK) -> Overlaps:
    """The overlap of two cameras, or nothing. A search that fails one way may succeed the other way."""
    smaller, larger = _smaller_first(cameras, i, j)
    for source, target in ((smaller, larger), (larger, smaller)):
        overlap = _beyond_chance(cameras[source], cameras[target], lambda search: search.search(effort))
        if overlap:
            return {(source, target): overlap}
    return {}


def unexplained_stretch(cameras: Sequence[CameraTracks], overlaps: Overlaps) -> tuple[int, int, int] | None:
    """A camera, and the first and last frame of a stretch in which it agrees with none of its partners.

    That happens when it was moved, or fell out of step. Its people would then be counted twice.
    """
    frames = cameras[0].frames
    stretches = int(np.clip(frames // _SHORTEST_STRETCH, 1, _MOST_STRETCHES))
    stretch_of_frame = np.arange(frames) * stretches // frames
    heads = np.zeros((len(cameras), stretches))  # In an overlap.
    explained = np.zeros((len(cameras), stretches))
    tracks = np.zeros((len(cameras), stretches))
    for (i, j), overlap in overlaps.items():
        nearest, evidence = PairSearch(cameras[i], cameras[j]).partners(overlap)
        in_overlap = nearest >= 0
        stretch = stretch_of_frame[cameras[i].frame[in_overlap]]
        stretch_of_track = np.unique([stretch, cameras[i].track[in_overlap]], axis=1)[0]
        heads[[i, j]] += np.bincount(stretch, minlength=stretches)
        explained[[i, j]] += np.bincount(stretch, evidence[in_overlap] > 0, stretches)
        tracks[[i, j]] += np.bincount(stretch_of_track, minlength=stretches)
    usual_share = explained.sum(axis=1, keepdims=True) / np.maximum(heads.sum(axis=1, keepdims=True), 1)
    fails = (tracks >= _TRACKS_TO_TELL) & (explained < _FAILING_SHARE * usual_share * heads)
    if not fails.any():
        return None
    # With one partner, either camera may be the cause. With more, only the one that moved fails.
    camera = int((fails * heads).sum(axis=1).argmax())
    failing_frames = np.flatnonzero(fails[camera, stretch_of_frame])
    return camera, int(failing_frames[0]), int(failing_frames[-1])


def _unconnected_pairs(cameras: Sequence[CameraTracks], overlaps: Overlaps) -> list[tuple[int, int]]:
    """The pairs of cameras with heads that no chain of overlaps joins."""
    group = camera_groups(len(cameras), overlaps)
    with_heads = [number for number, camera in enumerate(cameras) if len(camera.frame)]
    return [(i, j) for i, j in combinations(with_heads, 2) if group[i] != group[j]]


def _search_in_halves(cameras: Sequence[CameraTracks], i: int, j: int) -> Overlaps:
    """A camera that was moved may hide an overlap from the search, but not in both halves of the time."""
    source, target = _smaller_first(cameras, i, j)
    frames = cameras[0].frames
    for first, end in ((0, frames // 2), (frames // 2, frames)):
        source_half = cameras[source].between(first, end)
        target_half = cameras[target].between(first, end)
        if len(source_half.frame) and len(target_half.frame):
            overlap = _beyond_chance(source_half, target_half, PairSearch.search)
            if overlap:
                return {(source, target): overlap}
    return {}


def _smaller_first(cameras: Sequence[CameraTracks], i: int, j: int) -> tuple[int, int]:
    """The overlap holds a larger share of the heads of the camera that has fewer."""
    return (i, j) if len(cameras[i].frame) <= len(cameras[j].frame) else (j, i)


def _add_through_others(overlaps: Overlaps, cameras: Sequence[CameraTracks], i: int, j: int) -> None:
    """Chain the homographies to and from third cameras, and keep the result if it is an improvement."""
    source, target = _smaller_first(cameras, i, j)
    if (target, source) in overlaps:
        source, target = target, source
    chained = []
    for third in range(len(cameras)):
        to_third = _homography(overlaps, source, third)
        from_third = _homography(overlaps, third, target)
        if to_third is not None and from_third is not None:
            H = from_third @ to_third
            chained.append(H / np.linalg.norm(H))
    if not chained:
        return
    known = overlaps.get((source, target))

    def polish(search: PairSearch) -> Overlap:
        return search.polish(chained[:_MOST_ROUTES])

    if known:
        found = polish(PairSearch(cameras[source], cameras[target]))
        overlaps[source, target] = max(known, found, key=lambda overlap: overlap.evidence)
        return
    proven = _beyond_chance(cameras[source], cameras[target], polish)
    if proven:
        overlaps[source, target] = proven


def _homography(overlaps: Overlaps, i: int, j: int) -> np.ndarray | None:
    if (i, j) in overlaps:
        return overlaps[i, j].H_i_to_j
    if (j, i) in overlaps:
        return np.linalg.pinv(overlaps[j, i].H_i_to_j)
    return None


def _beyond_chance(
    source: CameraTracks, target: CameraTracks, method: Callable[[PairSearch], Overlap]
) -> Overlap | None:
    """What the method finds, if it finds far less once the cameras are put out of step."""
    search = PairSearch(source, target)
    overlap = method(search)
    if overlap.evidence < _LEAST_OVERALL_EVIDENCE:
        return None
    nearest, evidence = search.partners(overlap)
    by_track = np.sort(np.bincount(source.track, evidence))
    supporting_tracks = np.count_nonzero(by_track > 0)
    positions_agree = (
        evidence.sum() > _LEAST_EVIDENCE * np.count_nonzero(nearest >= 0)
        and by_track[:-2].sum() >= _SHARE_BEYOND_TWO_TRACKS * evidence.sum()
    )
    walkers = count_walkers(search, overlap)
    steps_agree = (
        walkers.agreeing >= max(_FEWEST_WALKERS, _AGREEING_WALKERS * walkers.total)
        and walkers.directions >= _FEWEST_DIRECTIONS
    )
    for shift in _CHANCE_SHIFTS:
        if not (positions_agree or steps_agree):
            break
        out_of_step = PairSearch(source, target.out_of_step(int(shift * target.frames)))
        by_chance = method(out_of_step)
        positions_agree &= overlap.evidence >= _OVER_CHANCE * by_chance.evidence
        steps_agree &= walkers.agreeing > _OVER_CHANCE * count_walkers(out_of_step, by_chance).agreeing
        if overlap.evidence > _FAR_OVER_CHANCE * by_chance.evidence and supporting_tracks >= _MANY_TRACKS:
            break
    return overlap if positions_agree or steps_agree else None
