"""Finding the video of each camera, and the labelled frames in it."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from gtbuild.errors import GtbuildError, some_of
from gtbuild.readers.multi_view.camera_files import open_video
from gtbuild.readers.multi_view.camera_names import match_cameras
from gtbuild.video import is_video

_LARGEST_LAG_S = 0.2  # A walker moves by about the width of a head in this time.


def find_videos(views: Sequence[str], files: Sequence[str], root: str) -> dict[str, str]:
    """The video that is named after each view, or lies in a folder that is. Views may lack one."""
    paths = {path: PurePosixPath(path.removeprefix(root)) for path in files if is_video(path)}
    by_stem = match_cameras(views, {path: [name.stem] for path, name in paths.items()})
    by_folder = match_cameras(views, {path: name.parent.parts for path, name in paths.items()})
    # In `cam1/1.mp4` and `cam1/2.mp4`, the folder tells the camera.
    videos = max(by_folder, by_stem, key=len)
    for view, own in videos.items():
        if len(own) > 1:
            raise GtbuildError(f"camera {view} has several videos: {some_of(own)}. Keep one below --root")
    return {view: own[0] for view, own in videos.items()}


def first_frame_number(frames_of: Mapping[str, Collection[int]], videos: Mapping[str, str]) -> int:
    """Whether a table counts the videos' frames from 0 or from 1. `frames_of` has each view's numbers."""
    lowest = min(min(frames) for frames in frames_of.values())
    if lowest in (0, 1):
        return lowest
    if any(max(frames_of[view]) == open_video(path).frame_count for view, path in videos.items()):
        return 1
    raise GtbuildError(
        f"the first labelled frame is {lowest:,}, which does not tell whether a video starts with frame 0 "
        "or 1. Add a row with that number, and leave its person and coordinates empty"
    )


def check_videos(videos: Mapping[str, str], last_frames: Mapping[str, int]) -> None:
    """Refuse videos that cannot be those of the labels. `last_frames` are by view, counted from 0."""
    for view, path in videos.items():
        frame_count = open_video(path).frame_count
        if last_frames[view] >= frame_count:
            raise GtbuildError(
                f"{path} has {frame_count:,} frames, but the labels of camera {view} need "
                f"{last_frames[view] + 1:,}. Is it cut off, or not the video that was labelled?"
            )
    rates = [open_video(path).frames_per_second for path in videos.values()]
    last_frame = max(last_frames.values())
    if last_frame / min(rates) - last_frame / max(rates) > _LARGEST_LAG_S:
        listed = some_of([f"{view} ({rate:.4g})" for view, rate in zip(videos, rates, strict=True)])
        raise GtbuildError(
            f"the videos have different numbers of frames a second: {listed}. So one frame number is not one "
            "moment in all of them. Convert them to one rate, and label or track them again"
        )
