"""Recognising the frames of a fixed camera, by their names and by what they show.

Numbers alone prove nothing: most data sets number unrelated photos. A fixed camera repeats its background, so
the fine detail of neighbouring frames correlates. Only a few frames of each series of names are opened.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, pairwise

import cv2
import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import natural_key
from gtbuild.fingerprint import THUMBNAIL_SIDE
from gtbuild.images import load_photo, read_time

_LEAST_FRAMES = 4
_PAIRS_TO_TRY = 9
_UNNUMBERED_TO_TRY = 16
_MOST_INTERLEAVED_CAMERAS = 8
_ALIKE_SHARE = 2 / 3
# Frames of Mall, PETS2009 and a beach camera correlate by 0.47 or more; unrelated photos mostly by under 0.2.
_LEAST_CORRELATION = 0.3
_BLUR_SIGMA_PX = 2  # In the thumbnail. What is coarser, such as sky above ground, unrelated photos share too.
_MOST_SHIFT_PX = 10  # In the thumbnail: about a sixth of the picture.
_NUMBER = re.compile(r"\d+")
_LEADING_NUMBER = re.compile(r"\D*\d{3,}(?=[\W_])")  # As in `1714557600_ab12cd.jpg`.
_NOT_OF_THE_NAME = re.compile(
    r"\.rf\.[0-9a-f]+(?=\.)|(?<![^/])[0-9a-f]{8}-(?=\D)"
)  # Roboflow's, Label Studio's.


def find_sequences(root: str, names: Sequence[str], tracked: Collection[str] = ()) -> dict[str, list[str]]:
    """Return the frames of each sequence in the order of time, by a name such as `cam1/frame_#.jpg`.

    `tracked` photos have labels from a video format, and so are frames whatever they show.
    """
    looks = _Looks(root)
    series = defaultdict(list)
    for name in sorted(names, key=lambda name: natural_key(_NOT_OF_THE_NAME.sub("", name))):
        if _numbers(name):
            series[_pattern(name)].append(name)
    parts = [part for frames in series.values() for part in _by_camera(frames, looks)]
    cameras: list[list[str]] = []
    for frames in sorted(parts, key=len, reverse=True):
        if len(frames) >= _LEAST_FRAMES:
            if frames[0] not in tracked and not _are_frames(frames, looks):
                continue
        elif not any(_file_pattern(frames[0]) == _file_pattern(camera[0]) for camera in cameras):
            continue
        # One camera's frames may lie in several folders, such as one for each day or each split.
        same_camera = next((camera for camera in cameras if looks.alike(frames[0], camera[0])), None)
        if same_camera:
            same_camera += frames
        elif len(frames) >= _LEAST_FRAMES:
            cameras.append(list(frames))
    sequences: dict[str, list[str]] = {}
    for frames in sorted(map(_in_order_of_time, cameras), key=lambda frames: natural_key(frames[0])):
        pattern = _pattern(frames[0])
        sequences[frames[0] if pattern in sequences else pattern] = frames
    return sequences


def find_unnumbered_sequences(root: str, names: Sequence[str], needs_order: bool) -> dict[str, list[str]]:
    """The same for photos whose names form no series, such as random codes. A folder is a sequence.

    With `needs_order`, frames are refused if neither their EXIF times nor their names give their order.
    """
    looks = _Looks(root)
    series_lengths = Counter(map(_pattern, names))
    by_folder = defaultdict(list)
    for name in names:
        if series_lengths[_pattern(name)] < _LEAST_FRAMES:
            by_folder[name[: name.rfind("/") + 1] + "*"].append(name)
    sequences = {}
    for folder, frames in by_folder.items():
        sample = frames[:: (len(frames) - 1) // _UNNUMBERED_TO_TRY + 1]
        if len(frames) < _LEAST_FRAMES or not looks.repeat_backgrounds(sample):
            continue
        times = {name: _time_of(root + name) for name in frames}
        has_times = all(times.values()) and len(set(times.values())) > 1
        if needs_order and not has_times and not _are_named_in_order(frames):
            raise GtbuildError(
                f"{root}: photos such as {some_of(frames, 2)} are frames of a fixed camera, but neither "
                "their names nor EXIF times give their order. A random split would test on the neighbours of "
                "training frames. Number them in the order of time, or state their splits in a `split` "
                "column or with the folders train and test"
            )
        sequences[folder] = sorted(frames, key=times.__getitem__) if has_times else frames
    return sequences


def _time_of(path: str) -> str:
    try:
        return read_time(path)
    except GtbuildError:  # The build names a damaged photo later.
        return ""


def _are_named_in_order(frames: Sequence[str]) -> bool:
    """Whether the names start alike, with a number that is different in each."""
    starts = {match[0] for match in map(_LEADING_NUMBER.match, map(_file_name, frames)) if match}
    return len(starts) == len(frames) and len({_NUMBER.sub("#", start) for start in starts}) == 1


def _file_name(name: str) -> str:
    return _NOT_OF_THE_NAME.sub("", name).rpartition("/")[2]


def _numbers(name: str) -> list[str]:
    return _NUMBER.findall(_file_name(name))


def _file_pattern(name: str) -> str:
    return _NUMBER.sub("#", _file_name(name))


def _pattern(name: str) -> str:
    folder, slash, _ = name.rpartition("/")
    return folder + slash + _file_pattern(name)


def _in_order_of_time(frames: list[str]) -> list[str]:
    """By the files' names, or folder after folder where each folder counts anew."""
    names_differ = len(set(map(_file_name, frames))) == len(frames)
    if names_differ:
        return sorted(frames, key=lambda name: natural_key(_file_name(name)))
    return sorted(frames, key=lambda name: natural_key(_NOT_OF_THE_NAME.sub("", name)))


def _are_frames(names: list[str], looks: _Looks) -> bool:
    """Whether a series is of one fixed camera, or of several that take turns.

    Cameras that take turns stay one sequence: their numbers give one order of time for all of them.
    """
    if looks.mostly_alike(list(pairwise(names))):
        return True
    stretch = _MOST_INTERLEAVED_CAMERAS * _LEAST_FRAMES
    last_start = max(len(names) - stretch, 0)
    starts = sorted({0, last_start // 2, last_start})
    return all(looks.repeat_backgrounds(names[start : start + stretch]) for start in starts)


def _by_camera(frames: list[str], looks: _Looks) -> Iterator[list[str]]:
    """Split a series at a number that tells cameras apart, as the first one does in `cam2_0041.jpg`."""
    numbers = [_numbers(name) for name in frames]
    for position in range(len(numbers[0])):
        groups = defaultdict(list)
        for name, own in zip(frames, numbers, strict=True):
            groups[own[position]].append(name)
        if not 1 < len(groups) <= len(frames) / _LEAST_FRAMES:
            continue
        across = [(one[-1], other[0]) for one, other in pairwise(groups.values())]
        within = [(group[0], group[1]) for group in groups.values() if len(group) > 1]
        if looks.mostly_alike(within) and not looks.mostly_alike(across):
            for group in groups.values():
                yield from _by_camera(group, looks)
            return
    yield frames


class _Looks:
    """Compares photos by the fine detail of their thumbnails."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.details: dict[str, np.ndarray] = {}

    def alike(self, one: str, other: str) -> bool:
        """Whether the two show one background, in the same place or shifted as by a camera that pans."""
        first = self._detail(one)
        if not first.any():
            return False
        second = self._detail(other)
        if np.vdot(first, second) >= _LEAST_CORRELATION:
            return True
        middle = second[_MOST_SHIFT_PX:-_MOST_SHIFT_PX, _MOST_SHIFT_PX:-_MOST_SHIFT_PX]
        shifted = cv2.matchTemplate(first, middle, cv2.TM_CCORR_NORMED).max()
        return bool(shifted >= _LEAST_CORRELATION)

    def mostly_alike(self, pairs: Sequence[tuple[str, str]]) -> bool:
        sample = pairs[:: (len(pairs) - 1) // _PAIRS_TO_TRY + 1]
        unlike = 0
        for pair in sample:
            unlike += not self.alike(*pair)
            if len(sample) - unlike < _ALIKE_SHARE * len(sample):
                return False
        return True

    def repeat_backgrounds(self, names: Sequence[str]) -> bool:
        """Whether most of these photos, in any order, share a background with several others."""
        lookalikes = Counter(name for pair in combinations(names, 2) if self.alike(*pair) for name in pair)
        return sum(count >= _LEAST_FRAMES - 1 for count in lookalikes.values()) > len(names) / 2

    def _detail(self, name: str) -> np.ndarray:
        """(64, 64) fine detail of norm 1, or zeros for a photo that is blank or damaged."""
        if name not in self.details:
            try:
                grey = load_photo(self.root + name).grey_thumbnail(THUMBNAIL_SIDE).astype(np.float32)
            except GtbuildError:
                grey = np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)
            detail = grey - cv2.GaussianBlur(grey, (0, 0), _BLUR_SIGMA_PX)
            norm = float(np.linalg.norm(detail))
            self.details[name] = detail / norm if norm > 1 else np.zeros_like(detail)
        return self.details[name]
