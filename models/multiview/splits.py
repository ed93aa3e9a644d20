"""Which frames a run trains and validates on. No test label is looked at."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.shards.frames import Frame
from gtbuild.shards.reader import Shards
from gtbuild_models.splits import Subset

MAX_RIG_CAMERAS = 16
MAX_VALIDATED = 100


@dataclass
class FrameSplit:
    train: Subset[Frame]
    val: Subset[Frame]
    fixed_rig: bool  # Few cameras, and the same ones at test time.

    @property
    def validated(self) -> Subset[Frame]:
        """Validation frames at even steps: groups of views can number in the thousands."""
        places = np.linspace(0, len(self.val), min(len(self.val), MAX_VALIDATED), endpoint=False)
        return Subset(self.val.shards, [self.val.indices[int(place)] for place in places])


def choose_frames(shards: Shards, val_share: float) -> FrameSplit:
    """Neighbouring frames look alike, so validation takes whole scenes, or each scene's last frames."""
    # By split, scene and moment: the groups of views that are drawn from it.
    members: dict[str, dict[str, dict[str, list[int]]]] = defaultdict(lambda: defaultdict(dict))
    cameras = {}
    for index, frame in enumerate(shards):
        members[frame.split][frame.scene.name].setdefault(frame.frame_name, []).append(index)
        cameras[frame.scene.name] = len(frame.scene.cameras)
    scenes = [list(moments.values()) for moments in members["train"].values()]
    if not scenes:
        raise GtbuildError(f"{shards.folder}: the training split is empty. Build shards that have one.")
    fixed_rig = cameras.keys() == members["train"].keys() and sum(cameras.values()) <= MAX_RIG_CAMERAS
    if members["val"]:
        held = [moment for moments in members["val"].values() for moment in moments.values()]
    elif len(scenes) > 1 and not fixed_rig:
        held = [moment for moments in scenes[_kept(len(scenes), val_share) :] for moment in moments]
    else:
        held = [moment for moments in scenes for moment in moments[_kept(len(moments), val_share) :]]
    val = {index for moment in held for index in moment}
    train = {index for moments in scenes for moment in moments for index in moment} - val
    return FrameSplit(Subset(shards, sorted(train)), Subset(shards, sorted(val)), fixed_rig)


def _kept(count: int, val_share: float) -> int:
    return max(count - max(round(val_share * count), 1), 1) if val_share else count


def moments_of(frames: Subset[Frame]) -> list[Frame]:
    """One group of views for each moment."""
    return list({frame.frame_name: frame for frame in frames}.values())
