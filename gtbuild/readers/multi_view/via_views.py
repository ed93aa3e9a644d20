"""CityStreet and PETS2009: a VIA 1 file for each view of a sequence, whose region keys are person ids."""

import re
from collections import defaultdict

import h5py
import numpy as np

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS, Manifest
from gtbuild.points import as_points
from gtbuild.readers.label_file import as_person_ids, check_unpacked_size, read_json
from gtbuild.readers.multi_view.scene_search import NO_LABELS, NO_PHOTOS, SceneSearch
from gtbuild.records import NO_HEADS, FrameSource, Labels, SceneSource

_SEQUENCE = ("sequence", "hour", "minute")
_INCOMPLETE = "frames whose labels are missing in a view"


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    manifest = search.manifest
    label_files: dict[str, dict[str, str]] = defaultdict(dict)
    for (*sequence, view), file in search.labels(*_SEQUENCE, "view").items():
        label_files[_sequence_name(sequence, manifest)][view] = file.path
    cameras = search.fixed_cameras()
    photos: dict[str, dict[tuple[int, str], str]] = defaultdict(dict)
    for (*sequence, camera, frame), file in search.images(*_SEQUENCE, "camera", "frame").items():
        if frame.isdecimal() and camera in map(str.lower, manifest.cameras):
            photos[_sequence_name(sequence, manifest)][int(frame), camera] = file.path
    frames = []
    search.remarks += [text for name, text in manifest.cautions.items() if name in label_files]
    for name in sorted({*label_files, *photos}, key=natural_key):
        if manifest.split_of and name not in manifest.split_of:
            search.skipped.add("sequences that are in no split", name)
        elif name not in label_files:
            search.skipped.add("sequences without labels", name)
        else:
            frames += _frames_of_sequence(search, name, label_files[name], photos[name])
    return [
        SceneSource(
            manifest.name, cameras, tuple(sorted(frames, key=lambda frame: SPLITS.index(frame.split)))
        )
    ]


def _sequence_name(parts: list[str], manifest: Manifest) -> str:
    """The manifest's spelling. A sequence that was filmed once may lack its time."""
    name = f"{parts[0]}/{parts[1]}_{parts[2]}" if parts[1] else parts[0]
    known = [key for key in manifest.split_of if name in (key.lower(), key.lower().partition("/")[0])]
    return known[0] if len(known) == 1 else name


def _frames_of_sequence(
    search: SceneSearch, sequence: str, label_files: dict[str, str], photos: dict[tuple[int, str], str]
) -> list[FrameSource]:
    manifest, cameras = search.manifest, tuple(range(len(search.manifest.cameras)))
    if absent := [view + 1 for view in cameras if str(view + 1) not in label_files]:
        raise GtbuildError(
            f"{min(label_files.values())}: has no file for view {absent[0]} beside it; get that file"
        )
    paths = [label_files[str(view + 1)] for view in cameras]
    views = [_read_view(path, manifest.parked_corner_px) for path in paths]
    official_counts, frames, gaps = _official_counts(search), [], []
    for number in sorted({frame for frame, _ in photos}.union(*views)):
        name = f"{sequence}/frame_{number:04}".lstrip("/")
        labels = [view.get(number) for view in views]
        empty = [path for path, found in zip(paths, labels, strict=True) if found is None]
        # VIA saves a frame that nobody labelled without regions. In a set that is never empty, that is a gap.
        listed = any(number in view for view in views) and (manifest.never_empty or len(empty) < len(cameras))
        images = tuple(path for camera in manifest.cameras if (path := photos.get((number, camera.lower()))))
        if not listed and (search.unlabelled != "empty" or manifest.never_empty):
            search.skipped.add("frames without labels" if manifest.never_empty else NO_LABELS, name)
        elif empty and (manifest.never_empty or len(empty) < len(cameras)):
            gaps.append((name, empty[0]))
            search.skipped.add(_INCOMPLETE, name)
        elif len(images) < len(cameras) and not search.labels_only:
            search.skipped.add(NO_PHOTOS, name)
        else:
            split = manifest.split_of.get(
                sequence, "test" if 0 < manifest.first_test_frame <= number else "train"
            )
            found = tuple(view or NO_HEADS for view in labels)
            frames.append(FrameSource(name, split, cameras, images, (), found, official_counts.get(number)))
    if gaps and search.unlabelled != "skip":
        raise GtbuildError(
            f"{gaps[0][1]}: is incomplete. {len(gaps):,} frames have no labels in a view "
            f"({some_of([name for name, _ in gaps], 3)}), though every person needs a point in every view. "
            f"Get the corrected labels ({manifest.source}), or leave those frames out with --unlabelled skip."
        )
    return frames


def _read_view(path: str, parked_corner_px: float) -> dict[int, Labels | None]:
    """Labels by frame number; None where the frame has no regions at all."""
    frames: dict[int, Labels | None] = {}
    with blaming(path, "a VIA 1 file"):
        for key, entry in read_json(path).items():
            name = entry.get("filename", key)
            number = int(re.findall(r"\d+", name.rpartition(".")[0])[-1])
            if number in frames:
                raise GtbuildError(f"lists frame {number} twice; keep one entry")
            with blaming(name, "regions keyed by person id"):
                frames[number] = _heads(entry["regions"], parked_corner_px) if entry["regions"] else None
    return frames


def _heads(regions: dict[str, dict[str, dict[str, float | None]]], parked_corner_px: float) -> Labels:
    shapes = {person: region["shape_attributes"] for person, region in regions.items()}
    placed = {person: xy for person, s in shapes.items() if None not in (xy := (s.get("cx"), s.get("cy")))}
    if any(shape.get("name", "point") != "point" for shape in shapes.values()):
        raise GtbuildError("has regions that are not points; remove them")
    points_xy, ids = as_points(np.array([*placed.values()], float)), as_person_ids([*placed])
    seen = ~(points_xy < parked_corner_px).all(axis=1)
    return Labels(points_xy[seen], None, ids[seen])


def _official_counts(search: SceneSearch) -> dict[int, int]:
    for file in search.extras(search.manifest.scene_counts).values():
        with blaming(file.path, "ground-plane labels"), open(file.path, "rb") as raw, h5py.File(raw) as hdf5:
            check_unpacked_size(hdf5["v_pmap_GP"].nbytes)
            frames, counts = np.unique(hdf5["v_pmap_GP"][:, 0].astype(int), return_counts=True)
        return dict(zip(frames.tolist(), counts.tolist(), strict=True))
    return {}
