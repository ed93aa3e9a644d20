"""CVCS: many scenes, and one JSON file for each view of each frame."""

from collections import defaultdict
from itertools import groupby

from gtbuild.errors import blaming
from gtbuild.files import natural_key
from gtbuild.manifest import SPLITS
from gtbuild.points import as_points
from gtbuild.readers.label_file import as_person_ids, read_json
from gtbuild.readers.multi_view.scene_search import SceneSearch
from gtbuild.records import NO_HEADS, Camera, FrameSource, Labels, SceneSource

_VIEW = ("split", "scene", "frame", "camera")


def find_scenes(search: SceneSearch) -> list[SceneSource]:
    labels, images = search.labels(*_VIEW), search.images(*_VIEW)
    depths = search.extras(search.manifest.depth_maps, "split", "scene", "camera")
    views_by_scene = defaultdict(list)
    for key in sorted({*labels, *images}, key=lambda key: natural_key("/".join(key))):
        if key not in labels and search.unlabelled != "empty":
            search.skipped.add(
                "views without labels (`--unlabelled empty` takes them as empty)", images[key].name
            )
        elif key not in images and not search.labels_only:
            search.skipped.add("labelled views without a photo", labels[key].name)
        else:
            views_by_scene[key[:2]].append(key)
    scenes = []
    for (folder, scene), views in views_by_scene.items():
        names = sorted({key[3] for key in views}, key=natural_key)
        number_of = {name: number for number, name in enumerate(names)}
        depth_files = {name: file.path for name in names if (file := depths.get((folder, scene, name)))}
        cameras = tuple(Camera(name, search.shape_hw, None, depth_files.get(name)) for name in names)
        split, frames = search.manifest.split_of.get(folder, folder), []
        for frame, group in groupby(views, lambda key: key[2]):
            keys = list(group)
            numbers = tuple(number_of[key[3]] for key in keys)
            image_files = tuple(images[key].path for key in keys if key in images)
            label_files = tuple(labels[key].path if key in labels else "" for key in keys)
            frames.append(FrameSource(f"{folder}/{scene}/{frame}", split, numbers, image_files, label_files))
        scenes.append(SceneSource(f"{folder}/{scene}", cameras, tuple(frames)))
    return sorted(scenes, key=lambda scene: SPLITS.index(scene.frames[0].split))


def read_frame(frame: FrameSource) -> list[Labels]:
    return [_read_view(path) if path else NO_HEADS for path in frame.label_files]


def _read_view(path: str) -> Labels:
    with blaming(path, "CVCS labels"):
        seen = [person for person in read_json(path)["image_info"] if person["pixel"] is not None]
        points_yx = as_points([person["pixel"] for person in seen])
        return Labels(points_yx[:, ::-1], None, as_person_ids([person["idx"] for person in seen]))
