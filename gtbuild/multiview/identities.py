"""Deciding who is who, once the overlaps of the cameras are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from gtbuild.multiview.camera_tracks import CameraTracks
from gtbuild.multiview.evidence import NOISE_LEVELS_PX, pair_likelihoods
from gtbuild.multiview.overlaps import Overlaps
from gtbuild.multiview.pair_search import Overlap

# The odds that two heads at one place are two people, of whom each camera missed one. The value was
# chosen on PETS2009, where ten times more splits people and counts too many.
_BOTH_MISSED = 0.001
_LEAST_ODDS = 0.01  # So that one bad frame, or one bad camera, cannot outvote all the others.
_CLOSE = -3.0  # Pairs of a lower affinity are not looked at further.
# A pair of tracks is also judged in these frames around the present one. The window is short, so that a
# track which jumps to another person is paired anew.
_NEARBY_FRAMES = (-12, -8, -4, -2, 2, 4, 8, 12)
_PAIRS_PER_BLOCK = 200_000  # Bounds the memory.
_ROUNDS = 3


@dataclass(frozen=True)
class _Links:
    """Pairs of heads of two cameras that may be one person, in the order of their frames."""

    source_heads: np.ndarray
    target_heads: np.ndarray
    affinity: np.ndarray  # The log odds that they are.
    frame_starts: np.ndarray


def assign_people(cameras: Sequence[CameraTracks], overlaps: Overlaps) -> list[np.ndarray]:
    """For each camera, the (N,) person ids of its heads. An id lasts as long as one of its tracks does."""
    links = {(i, j): _links(cameras[i], cameras[j], overlap) for (i, j), overlap in overlaps.items()}
    person_ids = [np.empty(len(camera.frame), np.int64) for camera in cameras]
    numbering = _Numbering()
    for frame in range(cameras[0].frames):
        heads = [np.arange(*camera.frame_starts[frame : frame + 2]) for camera in cameras]
        camera_of = np.repeat(np.arange(len(cameras)), [len(own) for own in heads])
        track_of = np.concatenate([camera.track[own] for camera, own in zip(cameras, heads, strict=True)])
        group_of = _group(_affinities(cameras, links, camera_of, frame), camera_of)
        tracks = list(zip(camera_of.tolist(), track_of.tolist(), strict=True))
        people = numbering.people(tracks, group_of.tolist())
        for camera, own in enumerate(heads):
            person_ids[camera][own] = people[camera_of == camera]
    return person_ids


class _Numbering:
    """Gives each frame's groups of heads the ids that their tracks had before."""

    def __init__(self) -> None:
        self._person_of_track: dict[tuple[int, int], int] = {}  # By camera and track.
        self._new_ids = count()

    def people(self, tracks: list[tuple[int, int]], groups: list[int]) -> np.ndarray:
        person_of_group: dict[int, int] = {}
        taken = set()
        for track, group in zip(tracks, groups, strict=True):
            earlier = self._person_of_track.get(track)
            if earlier is not None and earlier not in taken and group not in person_of_group:
                person_of_group[group] = earlier
                taken.add(earlier)
        for track, group in zip(tracks, groups, strict=True):
            if group not in person_of_group:
                person_of_group[group] = next(self._new_ids)
            self._person_of_track[track] = person_of_group[group]
        return np.array([person_of_group[group] for group in groups], np.int64)


def _links(source: CameraTracks, target: CameraTracks, overlap: Overlap) -> _Links:
    """The pairs of heads that are close, each with its mean affinity along the two tracks."""

    def affinity(source_heads: np.ndarray, target_heads: np.ndarray) -> np.ndarray:
        likelihoods = pair_likelihoods(
            overlap.H_i_to_j,
            source.points_xy[source_heads],
            target.points_xy[target_heads],
            NOISE_LEVELS_PX[overlap.noise_level],
        )
        odds = likelihoods / (_BOTH_MISSED * target.crowd_density[target_heads])
        return np.log(np.maximum(odds, _LEAST_ODDS))

    close_pairs = []
    for pairs in _pairs_of_one_frame(source, target):
        close_pairs.append(pairs[:, affinity(*pairs) > _CLOSE])
    source_heads, target_heads = np.concatenate(close_pairs, axis=1)

    total = affinity(source_heads, target_heads)
    votes = np.ones(len(total))
    for offset in _NEARBY_FRAMES:
        source_then = source.head_at(np.arange(len(source.frame)), source.frame + offset)[source_heads]
        target_then = target.head_at(np.arange(len(target.frame)), target.frame + offset)[target_heads]
        both = (source_then >= 0) & (target_then >= 0)
        total[both] += affinity(source_then[both], target_then[both])
        votes += both
    frame_starts = np.searchsorted(source.frame[source_heads], np.arange(source.frames + 1))
    return _Links(source_heads, target_heads, total / votes, frame_starts)


def _pairs_of_one_frame(source: CameraTracks, target: CameraTracks) -> Iterator[np.ndarray]:
    """Every source head with every target head of its frame, in blocks of shape (2, pairs)."""
    first, end = target.heads_in(source.frame).T
    blocks = int((end - first).sum()) // _PAIRS_PER_BLOCK + 1
    for block in np.array_split(np.arange(len(source.frame)), blocks):
        partners = end[block] - first[block]
        earlier_pairs = np.cumsum(partners) - partners
        place_in_frame = np.arange(partners.sum()) - np.repeat(earlier_pairs, partners)
        yield np.stack([np.repeat(block, partners), np.repeat(first[block], partners) + place_in_frame])


def _affinities(
    cameras: Sequence[CameraTracks], links: dict[tuple[int, int], _Links], camera_of: np.ndarray, frame: int
) -> np.ndarray:
    """(n, n), between all heads of a frame. Cameras without a known overlap have no opinion: 0."""
    overlapping = np.zeros((len(cameras), len(cameras)), bool)
    for i, j in links:
        overlapping[i, j] = True
    affinities = np.where(overlapping[camera_of][:, camera_of], np.log(_LEAST_ODDS), 0)
    first_row = np.searchsorted(camera_of, np.arange(len(cameras)))
    for (i, j), link in links.items():
        now = slice(*link.frame_starts[frame : frame + 2])
        rows = first_row[i] + link.source_heads[now] - cameras[i].frame_starts[frame]
        columns = first_row[j] + link.target_heads[now] - cameras[j].frame_starts[frame]
        affinities[rows, columns] = link.affinity[now]
    return affinities + affinities.T


def _group(affinities: np.ndarray, camera_of: np.ndarray) -> np.ndarray:
    """(n,) group numbers with a high sum of affinities inside groups, and one head per camera at most.

    The exact problem is NP-hard. So each camera in turn takes its heads out, and puts them back into the
    other cameras' groups by the Hungarian method.
    """
    group_of = np.arange(len(camera_of))
    for _ in range(_ROUNDS):
        for camera in np.unique(camera_of):
            own = np.flatnonzero(camera_of == camera)
            others = np.flatnonzero(camera_of != camera)
            groups, renumbered = np.unique(group_of[others], return_inverse=True)
            group_of[others] = renumbered
            gains = np.zeros((len(groups), len(own)))
            np.add.at(gains, group_of[others], affinities[np.ix_(others, own)])
            group, head = linear_sum_assignment(np.maximum(gains, 0), maximize=True)
            joins = gains[group, head] > 0
            group_of[own] = len(groups) + np.arange(len(own))
            group_of[own[head[joins]]] = group[joins]
    return group_of
