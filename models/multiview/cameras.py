"""The cameras that a run was trained on, and knowing them again by their background."""

import math
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from gtbuild.shards.frames import Frame
from gtbuild_models.data.splits import Subset
from gtbuild_models.multiview.views import read_view

THUMBNAIL_WH = (96, 54)
PICTURES_PER_CAMERA = 7  # Their median shows the background without the people.
LEAST_AGREEMENT = 0.25  # Of two backgrounds: 1 if they are the same, and 0 by chance.


@dataclass(frozen=True)
class KnownCameras:
    names: list[str]
    tensors: dict[str, Tensor]  # "regions", "distances", "backgrounds" and "scenes", with a row per camera.

    @classmethod
    def of(cls, frames: Subset[Frame]) -> KnownCameras:
        sightings = defaultdict(list)  # By scene and camera: the index of each frame, and of the view in it.
        for index, frame in enumerate(frames):
            for position, view in enumerate(frame.views):
                sightings[frame.scene.name, view.camera].append((index, position))
        scenes = sorted({scene for scene, _camera in sightings})
        rows = []
        for (scene, _camera), found in sightings.items():
            step = math.ceil(len(found) / PICTURES_PER_CAMERA)
            views = [read_view(frames[index].views[position]) for index, position in found[::step]]
            background = np.median([_local_contrast(view.image.numpy()) for view in views], axis=0)
            rows.append(
                {
                    "regions": views[0].region,
                    "distances": views[0].distance,
                    "backgrounds": torch.from_numpy(np.sign(background).astype(np.int8)),
                    "scenes": torch.tensor(scenes.index(scene)),
                }
            )
        names = [camera if len(scenes) == 1 else f"{scene}/{camera}" for scene, camera in sightings]
        return cls(names, {part: torch.stack([row[part] for row in rows]) for part in rows[0]})

    def maps(self, name: str) -> tuple[Tensor, Tensor]:
        """A camera's region and its distance map."""
        row = self.names.index(name)
        return self.tensors["regions"][row], self.tensors["distances"][row]

    def are_one_rig(self, names: list[str]) -> bool:
        """Whether these are all known cameras of one scene."""
        scenes = self.tensors.get("scenes", torch.zeros(len(self.names)))  # Format 1 does not have them.
        scene_of = dict(zip(self.names, scenes.tolist(), strict=True))
        return set(names) <= scene_of.keys() and len({scene_of[name] for name in names}) == 1

    def recognise(self, rgb: np.ndarray) -> str | None:
        """By the picture, since a name such as `C1` says nothing about which rig it belongs to."""
        agreement = (self.tensors["backgrounds"].numpy() * np.sign(_local_contrast(rgb))).mean(axis=(1, 2))
        return self.names[agreement.argmax()] if agreement.max() >= LEAST_AGREEMENT else None


def _local_contrast(rgb: np.ndarray) -> np.ndarray:
    """How much brighter each spot is than its surroundings. The sign of that survives other light."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
    return np.round(small - cv2.GaussianBlur(small, (0, 0), sigmaX=1.0), 2)
