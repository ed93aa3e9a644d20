"""The photos or frames that a run trains and validates on. No test label is looked at.

`gtbuild.shards.splits` chooses the photos. A moment is one frame of a scene. The shards may give several
groups of its views, each as a `Frame`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gtbuild.errors import GtbuildError
from gtbuild.shards.frames import Frame
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import LEFT_OUT, assign_roles, last_block

MAX_RIG_CAMERAS = 16


@dataclass
class Subset[Item](Sequence[Item]):
    """Some samples of a set. Each is opened anew on use, so none of its arrays stay in memory."""

    shards: Shards
    indices: list[int]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return Subset(self.shards, self.indices[position])
        return self.shards[self.indices[position]]


def with_role(shards: Shards, roles: Sequence[str], role: str) -> Subset[Any]:
    """The samples whose entry in `roles` is `role`."""
    return Subset(shards, [index for index, own in enumerate(roles) if own == role])


def training_subset(shards: Shards, roles: Sequence[str]) -> Subset[Any]:
    if "train" not in roles:
        raise GtbuildError(f"{shards.folder}: the training split is empty. Build shards that have one.")
    return with_role(shards, roles, "train")


class PhotoSplit(NamedTuple):
    train: Subset[Sample]
    val: Subset[Sample]
    left_out: Subset[Sample]  # Copies of test or validation photos.


def choose_split(
    shards: Shards, val_share: float, fold: int | None = None, official: bool = False
) -> PhotoSplit:
    roles = assign_roles(shards, val_share, fold, official)
    return PhotoSplit(
        training_subset(shards, roles), with_role(shards, roles, "val"), with_role(shards, roles, LEFT_OUT)
    )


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
