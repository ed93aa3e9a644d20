"""CityStreet and PETS2009: a VIA 1 file for each view of a sequence, whose region keys are person ids."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS, Manifest
from gtbuild.points import as_points
from gtbuild.readers.label_file import as_person_ids, read_json
from gtbuild.readers.multi_view.scene_counts import read_scene_counts
from gtbuild.readers.multi_view.scene_search import NO_LABELS, NO_PHOTOS, SceneSearch
from gtbuild.records import NO_HEADS, FrameSource, Labels, SceneSource

# A sequence is one recording, such as S1L1/13_57. PETS2009's original layout spells S1L1 as S1/L1.
_SEQUENCE_FIELDS = ("sequence", "series", "level", "hour", "minute")
_INCOMPLETE = "frames whose labels are missing in a view"


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    manifest = search.manifest
    label_files: dict[str, dict[str, str]] = defaultdict(dict)  # By sequence and view.
    for (*sequence, view), file in search.labels(*_SEQUENCE_FIELDS, "view").items():
        label_files[_sequence_name(sequence, manifest)][view] = file.path
    cameras = search.fixed_cameras()
    camera_names = [name.lower() for name in manifest.cameras]
    photos: dict[str, dict[tuple[int, str], str]] = defaultdict(dict)  # By sequence, then frame and camera.
    for (*sequence, camera, frame), file in search.images(*_SEQUENCE_FIELDS, "camera", "frame").items():
        if frame.isdecimal() and camera in camera_names:
            photos[_sequence_name(sequence, manifest)][int(frame), camera] = file.path
    count_files = {}
    for key, file in search.extras(manifest.scene_counts, *_SEQUENCE_FIELDS).items():
        count_files[_sequence_name(list(key), manifest)] = file.path
    search.remarks += [text for name, text in manifest.cautions.items() if name in label_files]

    frames = []
    for name in sorted({*label_files, *photos}, key=natural_key):
        if manifest.split_of and name not in manifest.split_of:
            search.skipped.add("sequences that are in no split", name)
        elif name not in label_files:
            search.skipped.add("sequences without labels", name)
        else:
            count_file = count_files.get(name) or count_files.get("")
            frames += _frames_of_sequence(search, name, label_files[name], photos[name], count_file)
    frames.sort(key=lambda frame: SPLITS.index(frame.split))
    return [SceneSource(manifest.name, cameras, tuple(frames))]


def _sequence_name(fields: list[str], manifest: Manifest) -> str:
    """The manifest's spelling. A sequence that was filmed once may lack its time."""
    name, series, level, hour, minute = fields
    if series:
        name = f"s{series}l{level}"
    if hour:
        name = f"{name}/{hour}_{minute}"
    known = [key for key in manifest.split_of if name in (key.lower(), key.lower().partition("/")[0])]
    return known[0] if len(known) == 1 else name


def _frames_of_sequence(
    search: SceneSearch,
    sequence: str,
    label_files: dict[str, str],
    photos: dict[tuple[int, str], str],
    count_file: str | None,
) -> list[FrameSource]:
    manifest = search.manifest
    cameras = tuple(range(len(manifest.cameras)))
    paths = [_label_file(label_files, view=camera + 1) for camera in cameras]
    views = [_read_view(path, manifest.parked_corner_px) for path in paths]
    listed_frames = set().union(*views)
    counts = read_scene_counts(count_file, sorted(listed_frames), search.remarks) if count_file else {}
    frames = []
    gaps = []  # Names of frames, each with a file that lacks its labels.
    for number in sorted(listed_frames | {frame for frame, _ in photos}):
        name = f"{sequence}/frame_{number:04}".lstrip("/")
        labels = [view.get(number) for view in views]
        lacking = [path for path, found in zip(paths, labels, strict=True) if found is None]
        photo_keys = [(number, camera.lower()) for camera in manifest.cameras]
        images = tuple(photos[key] for key in photo_keys if key in photos)
        # VIA saves a frame that nobody labelled without regions. In a set that is never empty, that is a gap.
        shows_people = manifest.never_empty or len(lacking) < len(cameras)
        if manifest.never_empty and number not in listed_frames:
            search.skipped.add("frames without labels", name)
        elif not shows_people and search.unlabelled != "empty":
            search.skipped.add(NO_LABELS, name)
        elif shows_people and lacking:
            gaps.append((name, lacking[0]))
            search.skipped.add(_INCOMPLETE, name)
        elif len(images) < len(cameras) and not search.labels_only:
            search.skipped.add(NO_PHOTOS, name)
        else:
            split = _split(sequence, number, manifest)
            heads = tuple(view or NO_HEADS for view in labels)
            frames.append(
                FrameSource(name, split, cameras, images, labels=heads, official_count=counts.get(number))
            )
    if gaps and search.unlabelled != "skip":
        _, incomplete_file = gaps[0]
        raise GtbuildError(
            f"{incomplete_file}: is incomplete. {len(gaps):,} frames have no labels in a view "
            f"({some_of([name for name, _ in gaps], 3)}), though every person needs a point in every view. "
            f"Get the corrected labels ({manifest.source}), or leave those frames out with --unlabelled skip."
        )
    return frames


def _label_file(label_files: dict[str, str], view: int) -> str:
    if str(view) not in label_files:
        raise GtbuildError(
            f"{min(label_files.values())}: has no file for view {view} beside it; get that file"
        )
    return label_files[str(view)]


def _split(sequence: str, frame: int, manifest: Manifest) -> str:
    if sequence in manifest.split_of:
        return manifest.split_of[sequence]
    return "test" if 0 < manifest.first_test_frame <= frame else "train"


def _read_view(path: str, parked_corner_px: float) -> dict[int, Labels | None]:
    """Labels by frame number; None where the frame has no regions at all."""
    frames: dict[int, Labels | None] = {}
    with blaming(path, "a VIA 1 file"):
        for key, entry in read_json(path).items():
            name = entry.get("filename", key)
            stem = name.rpartition(".")[0]
            number = int(re.findall(r"\d+", stem)[-1])
            if number in frames:
                raise GtbuildError(f"lists frame {number} twice; keep one entry")
            with blaming(name, "regions keyed by person id"):
                frames[number] = _heads(entry["regions"], parked_corner_px) if entry["regions"] else None
    return frames


def _heads(regions: dict[str, Any], parked_corner_px: float) -> Labels:
    point_of = {}
    for person, region in regions.items():
        shape = region["shape_attributes"]
        if shape.get("name", "point") != "point":
            raise GtbuildError("has regions that are not points; remove them")
        point_xy = (shape.get("cx"), shape.get("cy"))
        if None not in point_xy:
            point_of[person] = point_xy
    points_xy = as_points(np.array(list(point_of.values()), float))
    ids = as_person_ids(list(point_of))
    parked = (points_xy < parked_corner_px).all(axis=1)
    return Labels(points_xy[~parked], None, ids[~parked])
