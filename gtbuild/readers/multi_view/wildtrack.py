"""Wildtrack and MultiviewX: one JSON file per frame, with each person's box in every view."""

import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.files import natural_key
from gtbuild.points import as_points
from gtbuild.readers.label_file import as_person_ids, read_json
from gtbuild.readers.multi_view.scene_search import NO_LABELS, NO_PHOTOS, SceneSearch, unpadded
from gtbuild.records import NO_HEADS, FrameSource, Labels, SceneSource

TRAIN_TENTHS = 9
HEADS_PER_BODY = 7.5


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    cameras = search.fixed_cameras()
    labels = {unpadded(frame): (frame, file.path) for (frame,), file in search.labels("frame").items()}
    images = {
        (view, unpadded(frame)): file.path for (view, frame), file in search.images("camera", "frame").items()
    }
    # The split follows the labelled frames alone, so that a missing photo moves no frame across it.
    labelled = sorted(labels, key=natural_key)
    first_test = natural_key(labelled[len(labelled) * TRAIN_TENTHS // 10]) if len(labelled) > 1 else None
    frames = []
    for number in sorted({*labels, *(frame for _, frame in images)}, key=natural_key):
        name, label_file = labels.get(number, (number, None))
        photos = tuple(path for camera in cameras if (path := images.get((camera.name.lower(), number))))
        if label_file is None and search.unlabelled != "empty":
            search.skipped.add(NO_LABELS, name)
        elif len(photos) < len(cameras) and not search.labels_only:
            search.skipped.add(NO_PHOTOS, name)
        else:
            split = "test" if first_test and natural_key(number) >= first_test else "train"
            label_files, nobody = ((label_file,), None) if label_file else ((), (NO_HEADS,) * len(cameras))
            frames.append(FrameSource(name, split, tuple(range(len(cameras))), photos, label_files, nobody))
    return [SceneSource(search.manifest.name, cameras, tuple(frames))]


def read_frame(frame: FrameSource) -> list[Labels]:
    with blaming(frame.label_files[0], "Wildtrack labels"):
        rows = [
            (view["viewNum"], person["personID"], view["xmin"], view["ymin"], view["xmax"], view["ymax"])
            for person in read_json(frame.label_files[0])
            for view in person["views"]
        ]
        table = np.array(rows, float).reshape(-1, 6)
        view, person, left, top, right, bottom = table[(table[:, 2:] != -1).any(axis=1)].T
        if not np.isin(view, frame.cameras).all():
            raise GtbuildError(f"has views beyond the {len(frame.cameras)} cameras that the manifest lists")
        heads_xy, ids = as_points(np.column_stack([(left + right) / 2, top])), as_person_ids(person)
        sizes = np.nan_to_num(bottom - top) / HEADS_PER_BODY
        return [Labels(heads_xy[view == v], sizes[view == v], ids[view == v]) for v in frame.cameras]
