"""From a folder with a user's labels and photos or videos to the frames of one scene."""

from dataclasses import replace

import numpy as np

from gtbuild.errors import GtbuildError, naming, some_of
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS
from gtbuild.points import inside, refuse_mix_ups
from gtbuild.readers.custom.cameras.recording import Recording
from gtbuild.readers.custom.cameras.track_files import read_track_files, tracks_recording
from gtbuild.readers.custom.cameras.view_table import WANTED_TABLE, find_view_tables, table_recording
from gtbuild.readers.custom.collect import list_label_files
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.splits import in_order
from gtbuild.readers.custom.tables.cells import TABLE_SUFFIXES
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.multi_view.camera_files import open_video
from gtbuild.readers.multi_view.scene_search import NO_PHOTOS, SceneSearch
from gtbuild.records import NO_HEADS, Camera, FrameSource, SceneSource
from gtbuild.video import is_video

_NO_ROWS = "frames with no rows for a view (`--unlabelled empty` takes it as empty)"


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    photos = Photos(search.root, search.files, search.labels_root)
    recording, label_paths = _read_labels(photos, search)
    with naming(label_paths[0] if len(label_paths) == 1 else search.labels_root or search.root):
        cameras = tuple(_camera(view, recording, photos, search) for view in recording.views)
        for camera in cameras:
            _check_positions(camera, recording, search)
        frames = _frames(recording, photos, search)
    _report_pictures(recording, photos, search)
    return [SceneSource(search.manifest.name, cameras, tuple(frames))]


def _read_labels(photos: Photos, search: SceneSearch) -> tuple[Recording, list[str]]:
    """Read the one table of all views, or else a file for each camera. Also return the files that count."""
    manifest = search.manifest
    paths = list_label_files(manifest, search.files, search.labels_root, (*TABLE_SUFFIXES, "xml"))
    problems: dict[str, str] = {}  # Why a file is not labels, by path.
    tables = find_view_tables(paths, manifest, problems) if manifest.format in ("auto", "table") else []
    if len(tables) == 1:
        used = [tables[0].path]
        recording = table_recording(tables[0], photos, search)
    else:
        files = read_track_files(paths, search, problems)
        used = list(files)
        unread_tables = [table.path for table in tables if table.path not in files]
        if unread_tables:
            why = f"Found {some_of([table.path for table in tables])}; choose with --labels"
            raise _no_labels(search, why)
        if len(files) < 2:
            reasons = [f"{path}: holds one camera" for path in files]
            reasons += [reason for path, reason in problems.items() if path not in files]
            raise _no_labels(search, some_of(reasons, 3))
        recording = tracks_recording(files, photos, search)
    for path in paths:
        if path not in used:
            search.skipped.add("files that were not read as labels", photos.label_name(path))
    return recording, used


def _no_labels(search: SceneSearch, why: str) -> GtbuildError:
    return GtbuildError(
        f"{search.labels_root or search.root}: needs {WANTED_TABLE}, or a file of tracks (MOT, CVAT or a "
        f"table) for each of at least two cameras. {why}"
    )


def _camera(view: str, recording: Recording, photos: Photos, search: SceneSearch) -> Camera:
    pictured_hw = _picture_shape(view, recording, photos)
    stated_hw = recording.shapes_hw.get(view)
    if stated_hw and pictured_hw and stated_hw != pictured_hw:
        raise GtbuildError(
            f"the labels of camera {view} were drawn on pictures of {stated_hw[1]} x {stated_hw[0]}, and its "
            f"pictures are {pictured_hw[1]} x {pictured_hw[0]}; give the pictures that were labelled"
        )
    shape_hw = search.shape_hw if search.manifest.photo_size else pictured_hw or stated_hw
    has_pictures = view in recording.videos or any(its_view == view for _, its_view in recording.photos)
    if shape_hw is None or not (has_pictures or search.labels_only):
        raise GtbuildError(
            f"{search.root} has no photos of view {view}, and no video. Name them VIEW/FRAME.jpg, "
            "VIEW_FRAME.jpg or VIEW.mp4, in the same way for all views, or give a table an `image` column. "
            "Without pictures, give --labels-only and --photo-size WIDTH,HEIGHT."
        )
    return Camera(view, shape_hw)


def _picture_shape(view: str, recording: Recording, photos: Photos) -> tuple[int, int] | None:
    if view in recording.videos:
        return open_video(recording.videos[view]).shape_hw
    shapes = (photos.shape_hw(photo) for (_, its_view), photo in recording.photos.items() if its_view == view)
    return next(filter(None, shapes), None)


def _check_positions(camera: Camera, recording: Recording, search: SceneSearch) -> None:
    """A head off the image is unseen, so labels of the wrong scale would pass without this."""
    points_xy = np.concatenate(
        [views.get(camera.name, NO_HEADS).points_xy for views in recording.heads.values()]
    )
    refuse_mix_ups(points_xy, camera.shape_hw, f"view {camera.name}")
    outside = np.count_nonzero(~inside(points_xy, camera.shape_hw))
    if outside:
        search.remarks.append(f"{outside:,} points of view {camera.name} are off its image, and so unseen")


def _frames(recording: Recording, photos: Photos, search: SceneSearch) -> list[FrameSource]:
    """The frames that have labels and pictures for all views, in the order of their splits and of time."""
    views = recording.views
    frames = []
    for name, split in _splits(recording, photos, search).items():
        heads = recording.heads[name]
        own_photos = [recording.photos[name, view] for view in views if (name, view) in recording.photos]
        labels = tuple(heads.get(view, NO_HEADS) for view in views)
        frame = FrameSource(name, split, tuple(range(len(views))), image_files=(), labels=labels)
        if len(heads) < len(views) and search.unlabelled != "empty":
            search.skipped.add(_NO_ROWS, name)
        elif search.labels_only:
            frames.append(frame)
        elif recording.videos and _is_in_all_videos(recording, name):
            files = tuple(recording.videos[view] for view in views)
            frames.append(replace(frame, image_files=files, video_frame=recording.video_frames[name]))
        elif len(own_photos) == len(views):
            frames.append(replace(frame, image_files=tuple(photos.root + photo for photo in own_photos)))
        else:
            search.skipped.add(NO_PHOTOS, name)
    return sorted(frames, key=lambda frame: SPLITS.index(frame.split))


def _is_in_all_videos(recording: Recording, frame: str) -> bool:
    return all(
        recording.video_frames[frame] < open_video(path).frame_count for path in recording.videos.values()
    )


def _splits(recording: Recording, photos: Photos, search: SceneSearch) -> dict[str, str]:
    """The frames in the order of time, with the split that labels or folders state, or else one by time."""
    names = sorted(recording.heads, key=natural_key)
    times = [as_number(name) for name in names]
    if None not in times:  # 0.25 comes before 0.5.
        names = [names[place] for place in np.argsort(np.array(times, float), kind="stable")]
    stated = {name: recording.splits.get(name) or _split_of_photos(name, recording, photos) for name in names}
    if not any(stated.values()):
        search.remarks.append("Splits: the last frames are held out, since no folder or column names any")
        return dict(zip(names, in_order(len(names), search.manifest.split_shares), strict=True))
    unstated = [name for name in names if not stated[name] and recording.heads[name]]
    if unstated and "train" in stated.values():
        raise GtbuildError(
            f"frames {some_of(unstated)} have no split, and others do; give them train, val or test"
        )
    search.remarks.append("Splits: as the labels or folders name them")
    splits = {}
    previous = "train"
    for name in names:
        # A frame that is in no label file, and so empty, goes with the frame before it.
        splits[name] = stated[name] or ("train" if recording.heads[name] else previous)
        previous = splits[name]
    return splits


def _split_of_photos(frame: str, recording: Recording, photos: Photos) -> str | None:
    own_photos = [recording.photos.get((frame, view)) for view in recording.views]
    splits = {photos.split_of(photo) for photo in own_photos if photo} - {None}
    if len(splits) > 1:
        raise GtbuildError(f"frame {frame} is in two splits; keep it in one")
    return next(iter(splits), None)


def _report_pictures(recording: Recording, photos: Photos, search: SceneSearch) -> None:
    used = {photo for (frame, _), photo in recording.photos.items() if frame in recording.heads}
    for name in photos.names:
        if name not in used:
            search.skipped.add("photos of no labelled frame and view", name)
    for path in sorted(filter(is_video, search.files), key=natural_key):
        if path not in recording.videos.values():
            search.skipped.add("videos that were not used", path.removeprefix(photos.root))
    for view, path in recording.videos.items():
        labelled = sum(view in views for views in recording.heads.values())
        search.remarks.append(
            f"Video of camera {view}: {path.removeprefix(photos.root)}, "
            f"with labels in {labelled:,} of {open_video(path).frame_count:,} frames"
        )
