"""Which entries show the same photo. The frames of a fixed camera look alike, and are not copies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gtbuild.fingerprint import MAX_DIFFERING_BITS, copy_groups
from gtbuild.shards.schema import Json

# Two sequences may come from one camera, so their frames must be much closer than other copies are.
_MAX_DIFFERING_BITS_BETWEEN_SEQUENCES = 4


class PhotoIdentity(NamedTuple):
    fingerprint: bytes
    file_hash: str
    sequence: str | None

    @classmethod
    def of(cls, facts: Json) -> PhotoIdentity:
        """From the facts of a stored photo, whose first input is its image file."""
        _size, _time, file_hash = facts["inputs"][0]
        return cls(bytes.fromhex(facts["fingerprint"]), file_hash, facts.get("sequence"))


def find_copies(photos: Sequence[PhotoIdentity]) -> list[list[int]]:
    """Return the sorted groups of indices that show one photo."""
    groups = []
    for lookalikes in copy_groups([photo.fingerprint for photo in photos]):
        members = [photos[index] for index in lookalikes]
        if all(photo.sequence is None for photo in members):
            groups.append(lookalikes)
        else:
            groups += [[lookalikes[member] for member in group] for group in _true_copies(members)]
    return sorted(groups)


def _true_copies(lookalikes: Sequence[PhotoIdentity]) -> list[list[int]]:
    count = len(lookalikes)
    first, second = np.array(list(_links(lookalikes)), np.intp).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    groups = defaultdict(list)
    for index, component in enumerate(connected_components(graph, directed=False)[1]):
        groups[component].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _links(photos: Sequence[PhotoIdentity]) -> Iterator[tuple[int, int]]:
    """Yield pairs of indices that are copies of each other."""
    by_file = defaultdict(list)
    by_sequence = defaultdict(list)
    for index, photo in enumerate(photos):
        by_file[photo.file_hash].append(index)
        by_sequence[photo.sequence].append(index)
    stills = by_sequence.pop(None, [])

    for same_file in by_file.values():
        yield from pairwise(same_file)
    for group in copy_groups([photos[index].fingerprint for index in stills]):
        yield from pairwise(stills[member] for member in group)

    # A copy of one frame resembles all frames of its camera. Only the nearest one is its original.
    bits = np.array([np.frombuffer(photo.fingerprint, np.uint8) for photo in photos])
    all_frames = [index for frames in by_sequence.values() for index in frames]
    for match in cv2.BFMatcher(cv2.NORM_HAMMING).match(bits[stills], bits[all_frames]):
        if match.distance <= MAX_DIFFERING_BITS:
            yield stills[match.queryIdx], all_frames[match.trainIdx]

    mutually_nearest = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    for frames, other_frames in combinations(by_sequence.values(), 2):
        for match in mutually_nearest.match(bits[frames], bits[other_frames]):
            if match.distance <= _MAX_DIFFERING_BITS_BETWEEN_SEQUENCES:
                yield frames[match.queryIdx], other_frames[match.trainIdx]
