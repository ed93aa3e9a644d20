"""CVCS: many scenes, and one JSON file for each view of each frame."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from gtbuild.errors import blaming
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS
from gtbuild.points import as_points
from gtbuild.readers.label_file import as_person_ids, read_json
from gtbuild.readers.multi_view.scene_search import FilesByKey, SceneSearch
from gtbuild.records import NO_HEADS, Camera, FrameSource, Labels, SceneSource

_NO_LABELS = "views without labels (`--unlabelled empty` takes them as empty)"
_NO_PHOTO = "labelled views without a photo"


class _ViewKey(NamedTuple):
    """The fields of the manifest's templates that name one view of one frame."""

    split: str
    scene: str
    frame: str
    camera: str


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    labels = search.labels(*_ViewKey._fields)
    images = search.images(*_ViewKey._fields)
    depth_maps = search.extras(search.manifest.depth_maps, "split", "scene", "camera")
    views_by_scene = defaultdict(list)
    for key in sorted({*labels, *images}, key=lambda key: natural_key("/".join(key))):
        view = _ViewKey(*key)
        if view not in labels and search.unlabelled != "empty":
            search.skipped.add(_NO_LABELS, images[view].name)
        elif view not in images and not search.labels_only:
            search.skipped.add(_NO_PHOTO, labels[view].name)
        else:
            views_by_scene[view.split, view.scene].append(view)
    scenes = [_scene(search, views, labels, images, depth_maps) for views in views_by_scene.values()]
    return sorted(scenes, key=lambda scene: SPLITS.index(scene.frames[0].split))


def _scene(
    search: SceneSearch, views: list[_ViewKey], labels: FilesByKey, images: FilesByKey, depth_maps: FilesByKey
) -> SceneSource:
    folder = views[0].split
    scene = views[0].scene
    camera_names = sorted({view.camera for view in views}, key=natural_key)
    camera_number = {name: number for number, name in enumerate(camera_names)}
    cameras = []
    for name in camera_names:
        depth_map = depth_maps.get((folder, scene, name))
        cameras.append(Camera(name, search.shape_hw, depth_file=depth_map.path if depth_map else None))
    frames = []
    for frame, group in groupby(views, lambda view: view.frame):
        frame_views = list(group)
        frames.append(
            FrameSource(
                name=f"{folder}/{scene}/{frame}",
                split=search.manifest.split_of.get(folder, folder),
                cameras=tuple(camera_number[view.camera] for view in frame_views),
                image_files=tuple(images[view].path for view in frame_views if view in images),
                label_files=tuple(labels[view].path if view in labels else "" for view in frame_views),
            )
        )
    return SceneSource(f"{folder}/{scene}", tuple(cameras), tuple(frames))


def read_frame(frame: FrameSource) -> list[Labels]:
    return [_read_view(path) if path else NO_HEADS for path in frame.label_files]


def _read_view(path: str) -> Labels:
    with blaming(path, "CVCS labels"):
        seen = [person for person in read_json(path)["image_info"] if person["pixel"] is not None]
        points_yx = as_points([person["pixel"] for person in seen])
        return Labels(points_yx[:, ::-1], None, as_person_ids([person["idx"] for person in seen]))
