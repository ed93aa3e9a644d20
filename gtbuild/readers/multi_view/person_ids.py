"""Checking that a scene's cameras share their person ids, or making them so with `--match-ids`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gtbuild.errors import GtbuildError, some_of
from gtbuild.multiview.camera_tracks import CameraTracks
from gtbuild.multiview.id_check import separately_numbered
from gtbuild.multiview.overlaps import camera_groups, find_overlaps, undecided_pair, unexplained_stretch
from gtbuild.multiview.shared_people import find_people
from gtbuild.records import NO_HEADS, Labels, SceneSource

MAX_MATCHED_CAMERAS = 50  # Every pair is searched, which takes up to a few seconds.
SeenHeads = Sequence[Sequence[Labels]]  # By frame and view, in the cameras' own pixels.


def refuse_separate_ids(scene: SceneSource, seen: SeenHeads, fixed_cameras: bool) -> None:
    pair = separately_numbered(_camera_tracks(scene, seen), fixed_cameras)
    if pair:
        first, second = (scene.cameras[number].name for number in pair)
        raise GtbuildError(
            f"cameras {first} and {second} number their people separately, as trackers do: the same id is "
            "not the same person in both. Add --match-ids, which finds who is who from the tracks. "
            "(If the ids are right and the cameras keep moving, add --fit frame.)"
        )


def with_matched_ids(scene: SceneSource, seen: SeenHeads, remarks: list[str]) -> SceneSource:
    """The scene with the heads that are seen, under new ids that all cameras share."""
    names = [camera.name for camera in scene.cameras]
    if len(names) > MAX_MATCHED_CAMERAS:
        raise GtbuildError(
            f"{len(names)} cameras are over the limit of {MAX_MATCHED_CAMERAS} for --match-ids; "
            "build groups of nearby cameras separately"
        )
    cameras = _camera_tracks(scene, seen)
    for name, camera in zip(names, cameras, strict=True):
        if len(camera.frame) and not camera.follows_people:
            raise GtbuildError(
                f"the ids of camera {name} do not follow people from frame to frame, and --match-ids needs "
                "such tracks. Run a tracker, on frames that are at most about a second apart"
            )
    cameras = [camera.smoothed() for camera in cameras]
    overlaps = find_overlaps(cameras)
    undecided = undecided_pair(cameras, overlaps)
    if undecided:
        one, other = (names[number] for number in undecided)
        raise GtbuildError(
            f"too few people walk past cameras {one} and {other} to tell whether they see the same ones. "
            "Give more frames, or give each person one id in all cameras and leave out --match-ids"
        )
    stretch = unexplained_stretch(cameras, overlaps)
    if stretch:
        moved, first, last = stretch
        raise GtbuildError(
            f"from about frame {scene.frames[first].name} to {scene.frames[last].name}, "
            f"camera {names[moved]} does not agree with the cameras that it overlaps. One of them was moved "
            "or is out of step, and --match-ids would count people twice. Build those frames separately"
        )
    remarks += _remarks(names, camera_groups(len(cameras), overlaps))

    person_ids = find_people(cameras, overlaps)
    frames = []
    for time, (frame, views) in enumerate(zip(scene.frames, seen, strict=True)):
        labels = []
        for number, view in zip(frame.cameras, views, strict=True):
            heads = slice(*cameras[number].frame_starts[time : time + 2])
            labels.append(replace(view, person_ids=person_ids[number][heads]))
        frames.append(replace(frame, labels=tuple(labels)))
    return replace(scene, frames=tuple(frames))


def _camera_tracks(scene: SceneSource, seen: SeenHeads) -> list[CameraTracks]:
    by_frame = [
        dict(zip(frame.cameras, views, strict=True)) for frame, views in zip(scene.frames, seen, strict=True)
    ]
    tracks = []
    for number, camera in enumerate(scene.cameras):
        views = [views.get(number, NO_HEADS) for views in by_frame]
        points_xy = [view.points_xy for view in views]
        ids = [np.asarray(view.person_ids) for view in views]
        tracks.append(CameraTracks.from_frames(points_xy, ids, camera.shape_hw))
    return tracks


def _remarks(names: list[str], group_of: np.ndarray) -> list[str]:
    groups = [
        [names[number] for number in np.flatnonzero(group_of == group)] for group in np.unique(group_of)
    ]
    remarks = [
        f"Ids: matched from the tracks, among cameras {some_of(group, 10)}"
        for group in groups
        if len(group) > 1
    ]
    alone = [group[0] for group in groups if len(group) == 1]
    if alone:
        remarks.append(
            f"Cameras that share nobody with another, as far as the tracks show: {some_of(alone)}. "
            "Their people are counted on their own. If they do overlap, check that the cameras are in step, "
            "or use more frames"
        )
    return remarks
