"""Which frames a run trains and validates on. No test label is looked at.

A moment is one frame of a scene. The shards may give several groups of its views, each as a `Frame`.
"""

from collections import defaultdict
from typing import NamedTuple

from gtbuild.shards.frames import Frame
from gtbuild.shards.reader import Shards
from gtbuild.shards.splits import last_block
from gtbuild_models.data.splits import Subset, training_subset, with_role

MAX_RIG_CAMERAS = 16


class FrameSplit(NamedTuple):
    train: Subset[Frame]
    val: Subset[Frame]
    fixed_rig: bool  # Few cameras, and the same ones at test time.


def choose_frames(shards: Shards, val_share: float) -> FrameSplit:
    """Neighbouring frames look alike, so validation takes whole scenes, or each scene's last moments."""
    roles = []
    cameras_of_scene = {}
    moments_of_scene: dict[str, dict[str, list[int]]] = defaultdict(dict)  # For training: their indices.
    for index, frame in enumerate(shards):
        roles.append(frame.split)
        cameras_of_scene[frame.scene.name] = len(frame.scene.cameras)
        if frame.split == "train":
            moments_of_scene[frame.scene.name].setdefault(frame.frame_name, []).append(index)
    trains_on_every_scene = cameras_of_scene.keys() == moments_of_scene.keys()
    fixed_rig = trains_on_every_scene and sum(cameras_of_scene.values()) <= MAX_RIG_CAMERAS
    if "val" not in roles:
        scenes = [list(moments.values()) for moments in moments_of_scene.values()]
        if len(scenes) > 1 and not fixed_rig:
            held_out = last_block(scenes, val_share)
        else:
            held_out = [last_block(moments, val_share) for moments in scenes]
        for index in (index for moments in held_out for moment in moments for index in moment):
            roles[index] = "val"
    return FrameSplit(training_subset(shards, roles), with_role(shards, roles, "val"), fixed_rig)


def moments_of(frames: Subset[Frame]) -> list[Frame]:
    """One group of views for each moment."""
    return list({frame.frame_name: frame for frame in frames}.values())
