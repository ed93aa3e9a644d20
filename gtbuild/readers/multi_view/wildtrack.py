"""Wildtrack and MultiviewX: one JSON file per frame, with each person's box in every view."""

import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import natural_key
from gtbuild.points import as_points
from gtbuild.readers.label_file import as_person_ids, read_json
from gtbuild.readers.multi_view.scene_search import NO_LABELS, NO_PHOTOS, SceneSearch, unpadded
from gtbuild.records import NO_HEADS, FrameSource, Labels, SceneSource

TRAIN_PERCENT = 90  # The first frames train, as in the papers that use these sets.
HEADS_PER_BODY = 7.5  # An adult's height.
_UNSEEN = -1  # All four sides of the box have this value in a view that does not see the person.


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    cameras = search.fixed_cameras()
    camera_numbers = tuple(range(len(cameras)))
    labels = {unpadded(name): (name, file.path) for (name,), file in search.labels("frame").items()}
    images = {}
    for (camera_name, name), file in search.images("camera", "frame").items():
        images[camera_name, unpadded(name)] = file.path
    first_test_frame = _first_test_frame(list(labels))
    frames = []
    for number in sorted({*labels, *(number for _, number in images)}, key=natural_key):
        name, label_file = labels.get(number, (number, None))
        image_keys = [(camera.name.lower(), number) for camera in cameras]
        photos = tuple(images[key] for key in image_keys if key in images)
        is_test = first_test_frame is not None and natural_key(number) >= natural_key(first_test_frame)
        split = "test" if is_test else "train"
        if label_file is None and search.unlabelled != "empty":
            search.skipped.add(NO_LABELS, name)
        elif len(photos) < len(cameras) and not search.labels_only:
            search.skipped.add(NO_PHOTOS, name)
        elif label_file is None:
            frames.append(FrameSource(name, split, camera_numbers, photos, labels=(NO_HEADS,) * len(cameras)))
        else:
            frames.append(FrameSource(name, split, camera_numbers, photos, label_files=(label_file,)))
    return [SceneSource(search.manifest.name, cameras, tuple(frames))]


def _first_test_frame(labelled_frames: list[str]) -> str | None:
    """The split follows the labelled frames alone, so that a missing photo moves no frame across it."""
    if len(labelled_frames) < 2:
        return None
    return sorted(labelled_frames, key=natural_key)[len(labelled_frames) * TRAIN_PERCENT // 100]


def read_frame(frame: FrameSource) -> list[Labels]:
    """Each view's heads: the top centres of the boxes."""
    with blaming(frame.label_files[0], "Wildtrack labels"):
        rows = [
            (view["viewNum"], person["personID"], view["xmin"], view["ymin"], view["xmax"], view["ymax"])
            for person in read_json(frame.label_files[0])
            for view in person["views"]
        ]
        table = np.array(rows, float).reshape(-1, 6)
        seen = (table[:, 2:] != _UNSEEN).any(axis=1)
        view, person, left, top, right, bottom = table[seen].T
        if not np.isin(view, frame.cameras).all():
            raise GtbuildError(f"has views beyond the {len(frame.cameras)} cameras that the manifest lists")
        heads_xy = as_points(np.column_stack([(left + right) / 2, top]))
        ids = as_person_ids(person)
        sizes = np.nan_to_num(bottom - top) / HEADS_PER_BODY
        in_view = [view == camera for camera in frame.cameras]
        return [Labels(heads_xy[rows], sizes[rows], ids[rows]) for rows in in_view]
