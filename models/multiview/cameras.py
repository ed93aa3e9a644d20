"""The cameras that a run was trained on, and knowing them again by their background."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from gtbuild.shards.frames import Frame, View
from gtbuild_models.multiview.views import CameraMaps, camera_of, picture_of
from gtbuild_models.splits import Subset

THUMBNAIL_WH = (96, 54)
PICTURES_PER_CAMERA = 7
LEAST_AGREEMENT = 0.25


@dataclass(frozen=True)
class KnownCameras:
    names: list[str]
    tensors: dict[str, Tensor]  # `regions`, `distances` and `backgrounds`, each with a row per camera.

    @classmethod
    def of(cls, frames: Subset[Frame]) -> "KnownCameras":
        sightings: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
        for place, frame in enumerate(frames):
            for number, view in enumerate(frame.views):
                sightings[frame.scene.name, view.camera].append((place, number))
        rows = []
        for found in sightings.values():
            step = -(-len(found) // PICTURES_PER_CAMERA)
            views: list[View] = [frames[place].views[number] for place, number in found[::step]]
            background = np.median([_texture(picture_of(view)) for view in views], axis=0)
            rows.append((*camera_of(views[0]), np.sign(background).astype(np.int8)))
        one_scene = len({scene for scene, _ in sightings}) == 1
        names = [camera if one_scene else f"{scene}/{camera}" for scene, camera in sightings]
        columns = (torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True))
        return cls(names, dict(zip(("regions", "distances", "backgrounds"), columns, strict=True)))

    def __getitem__(self, name: str) -> CameraMaps:
        return CameraMaps(
            *(self.tensors[part][self.names.index(name)].numpy() for part in ("regions", "distances"))
        )

    def recognise(self, rgb: np.ndarray) -> str | None:
        """By the picture, since a name such as `C1` says nothing about which rig it belongs to."""
        agreement = (self.tensors["backgrounds"].numpy() * np.sign(_texture(rgb))).mean(axis=(1, 2))
        return self.names[agreement.argmax()] if agreement.max() >= LEAST_AGREEMENT else None


def _texture(rgb: np.ndarray) -> np.ndarray:
    """How much brighter each spot is than its surroundings. The sign of that survives other light."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
    return np.round(small - cv2.GaussianBlur(small, (0, 0), 1.0), 2)
