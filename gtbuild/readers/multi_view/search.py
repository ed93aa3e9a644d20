"""The multi-view formats, and the heads that each view of a frame really sees."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gtbuild.errors import GtbuildError, naming, some_of
from gtbuild.limits import MAX_VIEWS
from gtbuild.manifest import Manifest
from gtbuild.points import inside, move_inside
from gtbuild.readers.multi_view import cvcs, via_views, wildtrack
from gtbuild.readers.multi_view.masks import read_mask, with_masks
from gtbuild.readers.multi_view.scene_search import SceneSearch
from gtbuild.records import Camera, FrameSource, Labels, SceneSource

_OWN_FORMATS = ("auto", "table", "mot", "cvat")


def _find_own_scenes(search: SceneSearch) -> list[SceneSource]:
    from gtbuild.readers.custom.cameras import scene  # Public data sets need not load FFmpeg.

    return scene.find_scenes(search)


_FINDERS: dict[str, Callable[[SceneSearch], list[SceneSource]]] = {
    "cvcs": cvcs.find_scenes,
    "via-views": via_views.find_scenes,
    "wildtrack": wildtrack.find_scenes,
    **dict.fromkeys(_OWN_FORMATS, _find_own_scenes),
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
    if search.mask_files:
        scenes = [with_masks(scene, search.mask_files) for scene in scenes]
        _report_masks(scenes, search)
    if search.match_ids or manifest.is_own:
        scenes = [_with_shared_ids(scene, search) for scene in scenes]
    return scenes


def seen_heads(
    frame: FrameSource, cameras: Sequence[Camera], manifest: Manifest, shape_hw: tuple[int, int]
) -> list[Labels]:
    """Per view, the heads inside the image and its region of interest, in pixels of the working size."""
    views = []
    for view, labels in enumerate(_frame_labels(frame, manifest)):
        camera = cameras[frame.cameras[view]]
        seen = _seen(labels, camera)
        ids, counts = np.unique(np.asarray(seen.person_ids), return_counts=True)
        repeated = ids[counts > 1]
        if len(repeated):
            raise GtbuildError(
                f"{_source_of(frame, view)}: person {repeated[0]} has two heads "
                f"in view {camera.name}; fix one id"
            )
        zoom_y, zoom_x = np.divide(shape_hw, camera.shape_hw)
        points_xy = move_inside(seen.points_xy * (zoom_x, zoom_y), shape_hw)
        sizes = None if seen.box_sizes is None else seen.box_sizes * zoom_y
        views.append(Labels(points_xy, sizes, seen.person_ids))
    return views


def _frame_labels(frame: FrameSource, manifest: Manifest) -> Sequence[Labels]:
    return frame.labels or _FRAME_READERS[manifest.format](frame)


def _seen(labels: Labels, camera: Camera) -> Labels:
    """The heads inside the image and its region of interest, in the camera's own pixels."""
    seen = inside(labels.points_xy, camera.shape_hw)
    mask = read_mask(camera)
    if mask is not None:
        in_mask_xy = labels.points_xy[seen] * mask.shape[::-1] // camera.shape_hw[::-1]
        columns, rows = in_mask_xy.astype(int).T
        seen[seen] = mask[rows, columns]
    sizes = None if labels.box_sizes is None else labels.box_sizes[seen]
    return Labels(labels.points_xy[seen], sizes, np.asarray(labels.person_ids)[seen])


def _source_of(frame: FrameSource, view: int) -> str:
    """For a message: the file that holds a view's labels, or else the frame's name."""
    if not frame.label_files:
        return frame.name
    return frame.label_files[view] if len(frame.label_files) > 1 else frame.label_files[0]


def _with_shared_ids(scene: SceneSource, search: SceneSearch) -> SceneSource:
    from gtbuild.readers.multi_view import person_ids  # Public data sets need none of its libraries.

    if not scene.frames:
        return scene
    seen = []
    for frame in scene.frames:
        views = zip(frame.cameras, _frame_labels(frame, search.manifest), strict=True)
        seen.append([_seen(labels, scene.cameras[number]) for number, labels in views])
    with naming(search.labels_root or search.root):
        if search.match_ids:
            return person_ids.with_matched_ids(scene, seen, search.remarks)
        person_ids.refuse_separate_ids(scene, seen, search.fixed_cameras_assumed)
    return scene


def _report_masks(scenes: list[SceneSource], search: SceneSearch) -> None:
    """Say which mask went to which camera, and how many heads it leaves out."""
    used = set()
    for scene in scenes:
        in_image = np.zeros(len(scene.cameras), int)
        in_region = np.zeros(len(scene.cameras), int)
        for frame in scene.frames:
            # Labels that workers read are not opened here.
            for number, labels in zip(frame.cameras, frame.labels or (), strict=False):
                camera = scene.cameras[number]
                in_image[number] += np.count_nonzero(inside(labels.points_xy, camera.shape_hw))
                in_region[number] += len(_seen(labels, camera).points_xy)
        for camera, heads, kept in zip(scene.cameras, in_image, in_region, strict=True):
            if heads and not kept:
                raise GtbuildError(
                    f"{camera.mask_file}: leaves out all {heads:,} heads of camera {camera.name}. "
                    "Make the region that counts white, and the rest black"
                )
            left_out = f", which leaves out {heads - kept:,} of {heads:,} heads" if heads > kept else ""
            search.remarks.append(
                f"Mask of camera {camera.name}: {Path(str(camera.mask_file)).name}{left_out}"
            )
            used.add(camera.mask_file)
    unused = [Path(path).name for path in search.mask_files if path not in used]
    if unused:
        search.remarks.append(f"Masks of no camera: {some_of(unused)}")
