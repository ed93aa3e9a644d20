"""Finding the photo of a frame, for label files that number the frames of a video and name no photos."""

import re
from collections import defaultdict

from gtbuild.errors import GtbuildError, some_of
from gtbuild.readers.custom.marks import LabelFile, folded
from gtbuild.readers.custom.photos import Photos, common_length, path_parts, stem_of

_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})(\D*)")


class FrameFinder:
    """Groups photos into series, whose names differ only in their last number."""

    def __init__(self, photos: Photos) -> None:
        self.photos = photos
        self.series: dict[str, dict[int, str]] = defaultdict(dict)  # By the path with # for that number.
        for name in photos.names:
            folder, slash, last = name.rpartition("/")
            match = _LAST_NUMBER.fullmatch(stem_of(last))
            if match:
                self.series[f"{folder}{slash}{match[1]}#{match[3]}"][int(match[2])] = name

    def photos_of(self, file: LabelFile, path: str, view: str) -> dict[int, str]:
        """The photos of one camera of a label file, by the numbers that the file gives to the frames."""
        series = self._series_of(path, view, several_views=any(marks.view != view for marks in file.photos))
        return numbered_as(file, series)

    def _series_of(self, path: str, view: str, several_views: bool) -> dict[int, str]:
        candidates = list(self.series)
        of_view = [pattern for pattern in candidates if self._is_of(pattern, view)]
        if of_view or several_views:
            candidates = of_view
        *folders, last = path_parts(self.photos.label_name(path))
        stem = last.rpartition(".")[0]
        label_places = {*folders, stem}

        def nearness(pattern: str) -> tuple[int, int]:
            own_folders = path_parts(pattern)[:-1]
            return len(label_places.intersection(own_folders)), common_length(folders, own_folders)

        # A series must not be another label file's, as cam1's is when this file is cam2.txt.
        candidates = [
            pattern
            for pattern in candidates
            if not self.photos.contradicts(min(self.series[pattern].values()), [*folders, stem])
        ]
        nearest = max(map(nearness, candidates), default=None)
        candidates = [pattern for pattern in candidates if nearness(pattern) == nearest]
        merged = {number: name for pattern in candidates for number, name in self.series[pattern].items()}
        if len(merged) < sum(len(self.series[pattern]) for pattern in candidates):
            raise GtbuildError(
                f"its frames could be those of {some_of(candidates)}. Point --root at one camera's folder, "
                "or name each label file after its folder"
            )
        return merged

    def _is_of(self, pattern: str, view: str) -> bool:
        """Whether a series is that of a view: `cam1/#`, `1/frame_#` and `cam01_#` are all of view 1."""
        if not view:
            return False
        *folders, last = path_parts(pattern)
        places = [*(folders or path_parts(self.photos.root)[-2:-1]), last.partition("#")[0].strip("_- ")]
        wanted = folded(view)
        if wanted.isdecimal():
            return any(list(map(int, re.findall(r"\d{1,18}", place))) == [int(wanted)] for place in places)
        return wanted in places


def numbered_as(file: LabelFile, series: dict[int, str]) -> dict[int, str]:
    """A series of photos, by the numbers that a label file gives to their frames."""
    if not series or file.first_frame is None:
        return series
    if file.frame_count == len(series):  # The photos are the whole video, however they are numbered.
        return {file.first_frame + position: series[n] for position, n in enumerate(sorted(series))}
    lowest = min(series)
    if lowest == 0:
        return {file.first_frame + number: name for number, name in series.items()}
    if lowest == 1 and file.first_frame == 0 and file.format == "cvat":
        raise GtbuildError(
            f"counts frames from 0, and the photos start at {series[1]}, which could be frame 0 or 1. "
            "Put all frames of the video there, or export the task from CVAT with its images"
        )
    return series
