"""The multi-view formats, and the heads that each view of a frame really sees."""

from collections.abc import Callable, Sequence

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_VIEWS
from gtbuild.manifest import Manifest
from gtbuild.points import inside, move_inside
from gtbuild.readers.custom import multi_view as own
from gtbuild.readers.multi_view import cvcs, via_views, wildtrack
from gtbuild.readers.multi_view.camera_files import read_mask
from gtbuild.readers.multi_view.scene_search import SceneSearch
from gtbuild.records import Camera, FrameSource, Labels, SceneSource

_FINDERS: dict[str, Callable[[SceneSearch], list[SceneSource]]] = {
    "cvcs": cvcs.find_scenes,
    "table": own.find_scenes,
    "via-views": via_views.find_scenes,
    "wildtrack": wildtrack.find_scenes,
}
_FRAME_READERS = {"cvcs": cvcs.read_frame, "wildtrack": wildtrack.read_frame}


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    manifest = search.manifest
    if manifest.format not in _FINDERS:
        raise GtbuildError(f"{manifest.name}: format {manifest.format!r} is none of {', '.join(_FINDERS)}")
    scenes = _FINDERS[manifest.format](search)
    for scene in scenes:
        if len(scene.cameras) > MAX_VIEWS:
            raise GtbuildError(
                f"{search.root}: {len(scene.cameras):,} cameras are over the limit of {MAX_VIEWS}"
            )
    return scenes


def seen_heads(
    frame: FrameSource, cameras: Sequence[Camera], manifest: Manifest, shape_hw: tuple[int, int]
) -> list[Labels]:
    """Per view, the heads inside the image and its region of interest, in pixels of the working size."""
    all_labels = frame.labels or _FRAME_READERS[manifest.format](frame)
    views = []
    for view, labels in enumerate(all_labels):
        camera = cameras[frame.cameras[view]]
        assert labels.person_ids is not None
        seen = inside(labels.points_xy, camera.shape_hw)
        if (mask := read_mask(camera)) is not None:
            columns, rows = (labels.points_xy[seen] * mask.shape[::-1] // camera.shape_hw[::-1]).astype(int).T
            seen[seen] = mask[rows, columns]
        ids = labels.person_ids[seen]
        if len(twice := (ordered := np.sort(ids))[1:][ordered[1:] == ordered[:-1]]):
            where = frame.label_files[view % len(frame.label_files)] if frame.label_files else frame.name
            raise GtbuildError(f"{where}: person {twice[0]} has two heads in view {camera.name}; fix one id")
        zoom_xy = np.divide(shape_hw, camera.shape_hw)[::-1]
        sizes = None if labels.box_sizes is None else labels.box_sizes[seen] * zoom_xy[1]
        views.append(Labels(move_inside(labels.points_xy[seen] * zoom_xy, shape_hw), sizes, ids))
    return views
