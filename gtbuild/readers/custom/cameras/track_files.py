"""One file of tracks for each camera: MOT, CVAT, or a table without a view column."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gtbuild.errors import GtbuildError, blaming, naming, some_of
from gtbuild.files import natural_key, suffix_of
from gtbuild.readers.custom.cameras import videos
from gtbuild.readers.custom.cameras.recording import Recording, describe_rows, person_numbers, view_labels
from gtbuild.readers.custom.cameras.view_photos import find_series
from gtbuild.readers.custom.classes import HeadRule, choose_heads
from gtbuild.readers.custom.formats import LabelReader
from gtbuild.readers.custom.frames import numbered_as
from gtbuild.readers.custom.marks import LabelFile, Marks, NotLabelsError, as_option
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.splits import split_in_name, split_in_path, split_named
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.custom.tools.yolo import YoloProject
from gtbuild.readers.label_file import read_text
from gtbuild.readers.multi_view.camera_files import open_video
from gtbuild.readers.multi_view.camera_names import name_words
from gtbuild.readers.multi_view.scene_search import SceneSearch
from gtbuild.records import Labels

_NO_ID = -1  # What detectors write in place of an id.
_FILE_WORDS = r"(gt|mot|tracks?|tracking|tracked|labels?|annotations?|results?|heads|people)"
_FILE_AFFIXES = re.compile(rf"^{_FILE_WORDS}[_ .-]|[_ .-]{_FILE_WORDS}$", re.IGNORECASE)
_CAMERA_NUMBER = re.compile(r"\b(?:c|cam|camera|view) (\d+)")
HeadsByFrame = dict[int, Labels]


def read_track_files(paths: list[str], search: SceneSearch, problems: dict[str, str]) -> dict[str, LabelFile]:
    """The files that hold one camera's tracks, by path. `problems` gets the reason for each other file."""
    manifest = search.manifest
    # Given no photos, the reader cannot take `cam1.txt` for the labels of a still named `cam1.jpg`.
    reader = LabelReader(Photos(search.root, [], search.labels_root), manifest)
    files = {}
    for path in paths:
        try:
            with blaming(path, f"a .{suffix_of(path)} file of tracks"):
                class_list = Path(path).with_name("labels.txt")  # CVAT puts it beside a MOT file.
                if path.endswith("/gt/gt.txt") and class_list.is_file():
                    names = map(str.strip, read_text(str(class_list), manifest.encoding).splitlines())
                    reader.projects[class_list.as_posix()] = YoloProject(dict(enumerate(names)))
                file = reader.read(path)
                _require_tracks(file, manifest.format)
                files[path] = file
        except NotLabelsError as error:
            problems.setdefault(path, str(error))
    return files


def _require_tracks(file: LabelFile, wanted_format: str) -> None:
    if wanted_format not in ("auto", file.format):
        raise NotLabelsError(f"is not in the format {wanted_format}")
    if not file.photos or any(marks.frame is None for marks in file.photos):
        hint = '; in CVAT, draw tracks and export "CVAT for video"' if file.format == "cvat" else ""
        raise NotLabelsError(f"numbers no frames{hint}")
    if len({marks.view for marks in file.photos}) > 1:
        raise NotLabelsError("holds several views")
    tracks = file.photos[0].tracks
    if tracks is None or all(map(_is_no_id, tracks.values)):
        raise NotLabelsError("gives its people no ids; run a tracker on these detections")


def tracks_recording(files: dict[str, LabelFile], photos: Photos, search: SceneSearch) -> Recording:
    """Join the cameras' files, whose frames are numbered as the first camera's are."""
    paths = _paths_by_camera(list(files), photos)
    file_of = {view: files[path] for view, path in paths.items()}
    with naming(next(iter(files))):
        rule = choose_heads([marks for file in files.values() for marks in file.photos], search.manifest)
    names = sorted({name for file in files.values() for name in _person_names(file)})
    id_of = dict(zip(names, person_numbers(names).tolist(), strict=True))
    heads_of = {}
    for view, path in paths.items():
        with naming(path):
            heads_of[view] = _heads_by_frame(files[path], rule, id_of)

    recording = Recording(list(paths), defaultdict(dict))
    with naming(search.labels_root or search.root):
        series_of = find_series(recording.views, photos)
        video_of = videos.find_videos(recording.views, search.files, photos.root)
        # A video numbers its frames beyond doubt, and photos that were taken from it may not.
        if len(video_of) >= len(series_of):
            recording.videos = video_of
            series_of = {}
        _settle_first_frames(file_of, heads_of, recording.videos)
    first_frame = file_of[recording.views[0]].first_frame or 0
    last_frames = {}
    for view, file in file_of.items():
        shift = first_frame - (file.first_frame or 0)
        for frame, labels in heads_of[view].items():
            recording.heads[str(frame + shift)][view] = labels
        last_frames[view] = max(heads_of[view]) + shift - first_frame
        with naming(paths[view]):
            for frame, photo in numbered_as(file, series_of.get(view, {})).items():
                recording.photos[str(frame + shift), view] = photo
            _note_stated_facts(recording, view, file, shift)
    if search.unlabelled == "empty":
        _add_frames_between(recording)
    recording.video_frames = {name: int(name) - first_frame for name in recording.heads}
    if recording.videos:
        with naming(search.labels_root or search.root):
            videos.check_videos(recording.videos, last_frames)

    for view, file in file_of.items():
        reading = file.format + as_option(file.columns)
        search.remarks.append(f"Labels of camera {view}: {photos.label_name(paths[view])} ({reading})")
    search.remarks += describe_rows(rule, sum((file.left_out for file in files.values()), Counter()))
    return recording


def _paths_by_camera(paths: list[str], photos: Photos) -> dict[str, str]:
    """A camera is named by the first folder or file name in which all the files differ."""
    label_names = [photos.label_name(path) for path in paths]
    parts = [name.rpartition(".")[0].split("/") for name in label_names]
    splits = {split_in_path(own[:-1]) or split_in_name(f"{own[-1]}.") for own in parts}
    for names in zip(*parts, strict=False):
        cameras = [_FILE_AFFIXES.sub("", name) for name in names]
        numbers = [number for camera in cameras for number in _CAMERA_NUMBER.findall(name_words(camera))]
        are_distinct = len(set(map(name_words, cameras))) == len(paths) and len(set(numbers)) == len(numbers)
        if are_distinct and len(splits) == 1:
            return dict(sorted(zip(cameras, paths, strict=True), key=lambda pair: natural_key(pair[0])))
    raise GtbuildError(
        f"{paths[0]}: the tracks in {some_of(label_names, 8)} look like several recordings, or like two "
        "sets of labels for a camera. Keep one file for each camera, named after it, or choose with "
        "--root, --labels or --format"
    )


def _is_no_id(name: str) -> bool:
    return not name or as_number(name) == _NO_ID


def _person_names(file: LabelFile) -> Iterator[str]:
    for marks in file.photos:
        yield from marks.tracks.tolist() if marks.tracks else ()


def _heads_by_frame(file: LabelFile, rule: HeadRule, id_of: dict[str, int]) -> HeadsByFrame:
    heads: HeadsByFrame = {}
    for marks in file.photos:
        frame = _frame(marks)
        counted, points_xy, sides_wh = rule.heads(marks)
        people = marks.tracks.at(counted).tolist() if marks.tracks else []
        if frame in heads:
            raise GtbuildError(f"frame {frame} is there twice, in two splits, sheets or spellings; keep one")
        if any(map(_is_no_id, people)):
            raise GtbuildError(
                f"a person in frame {frame} has no id, or {_NO_ID}; give one, or remove the row"
            )
        if not np.isfinite(points_xy).all():
            raise GtbuildError(f"a position in frame {frame} is no number; correct or remove it")
        heads[frame] = view_labels(points_xy, sides_wh, np.array([id_of[name] for name in people], np.int64))
    return heads


def _frame(marks: Marks) -> int:
    if marks.frame is None or marks.frame < 0:
        raise GtbuildError(f"has the frame number {marks.frame}; count frames from 0 or 1")
    return marks.frame


def _settle_first_frames(
    file_of: dict[str, LabelFile], heads_of: dict[str, HeadsByFrame], video_of: dict[str, str]
) -> None:
    """Give all files of one format the same `first_frame`. One camera may see nobody in frame 0."""
    formats = {file.format for file in file_of.values()}
    if "table" in formats and len(formats) > 1:
        raise GtbuildError(
            f"has tracks in the formats {' and '.join(sorted(formats))}, which may count frames differently. "
            "Save all cameras in one format, or choose one with --format"
        )
    for name in formats:
        files = [file for file in file_of.values() if file.format == name]
        first_frame = min((file.first_frame for file in files if file.first_frame is not None), default=None)
        if first_frame is None and video_of:
            first_frame = videos.first_frame_number(heads_of, video_of)
        for file in files:
            file.first_frame = first_frame


def _note_stated_facts(recording: Recording, view: str, file: LabelFile, shift: int) -> None:
    """Keep the picture size and the splits that a file states, and check its length against its video."""
    for marks in file.photos:
        if marks.size_wh:
            width, height = marks.size_wh
            recording.shapes_hw[view] = (round(height), round(width))
        if marks.split:
            split = split_named(marks.split)
            if not split:
                raise GtbuildError(f"the split {marks.split[:40]!r} is not train, val or test")
            if recording.splits.setdefault(str(_frame(marks) + shift), split) != split:
                raise GtbuildError(f"frame {marks.frame} is in two splits; keep it in one")
    if file.frame_count and view in recording.videos:
        video = open_video(recording.videos[view])
        if video.frame_count != file.frame_count:
            raise GtbuildError(
                f"was drawn on {file.frame_count:,} frames, and {video.path} has {video.frame_count:,}; "
                "give the video that was labelled"
            )


def _add_frames_between(recording: Recording) -> None:
    """A tracker sees every frame, so a gap in all files is an empty scene.

    Labels of every fifth frame have gaps too. They differ in that hardly two of their frames are neighbours.
    """
    numbers = sorted(map(int, recording.heads))
    has_every_frame = len(numbers) > 1 and np.median(np.diff(numbers)) == 1
    if not has_every_frame:
        return
    pictured = range(numbers[-1]) if recording.videos else {int(frame) for frame, _ in recording.photos}
    for number in pictured:
        if numbers[0] < number < numbers[-1]:
            recording.heads.setdefault(str(number), {})
